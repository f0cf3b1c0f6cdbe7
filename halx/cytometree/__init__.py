"""cytometree: automated gating by a binary tree of mixtures (Commenges et al. 2018)."""
