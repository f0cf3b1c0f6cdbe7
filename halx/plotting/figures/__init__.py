"""The static figures, with one module for each subject."""
