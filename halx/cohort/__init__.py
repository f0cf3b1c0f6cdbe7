"""A cohort's inputs: config, sample sheet, panel, antigens and other user tables; and the simulated study."""
