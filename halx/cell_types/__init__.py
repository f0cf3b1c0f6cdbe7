"""Cell type classifiers on arrays: from a marker logic table, or trained on labelled cells."""
