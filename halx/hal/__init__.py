"""HAL-x: hierarchical density clustering with supervised linkage (Anibal, Day et al. 2022)."""
