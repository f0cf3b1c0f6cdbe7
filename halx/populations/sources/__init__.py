"""The sources of populations: one module each, which calls `registry.register_source`.

The Snakefile imports every module here, so none may import NumPy at module level.
"""
