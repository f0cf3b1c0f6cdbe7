"""The `halx` command: `init`, `run` and `predict`."""
