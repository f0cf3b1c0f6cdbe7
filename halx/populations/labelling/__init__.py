"""The jobs of the sources in `halx.populations.sources`. Each assigns a leaf to every cell of a cohort."""
