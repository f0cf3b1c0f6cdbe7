"""Quality control: sample flags, batch checks and warnings about findings."""
