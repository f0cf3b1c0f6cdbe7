# The default run: a small simulated lupus study. config/README.md explains every key.
# For your own cohort, start from `halx init FCS_FOLDER`; your config inherits nothing from this file.
name: simulated

# In place of `samples` and `panel`. The HAL-x paper's size is {cases: 49, controls: 26, cells: 25900000}.
simulation: {}

# Remove calibration beads, dead cells, doublets and debris, with ranges found in each sample.
pregates: [beads, dead, singlets, cd45]

# Name the cells from the built-in table of human blood cell types.
cell_types: human

# Lupus against healthy donors, in PBMC and in PMN samples separately.
comparison: {column: group, case: lupus, control: healthy, within: tissue}
