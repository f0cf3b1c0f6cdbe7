"""Model-labelled gates for the two mass cytometry cohorts that come without labels.

A language model set these thresholds from plots of the markers, before it saw any clustering. They mark only the main
populations, and leave the cells near a threshold ungated.
"""

import numpy as np
import pandas as pd

from halx.cohort.sample_sheet import read_samples
from tests.support.datasets import LabelledCells, get_dataset_directory, read_type_markers

B_CELL = "CD3 < 1 & CD7 < 2 & CD20 > 2 & `HLA-DR` > 1.5"
MYELOID = "CD3 < 1 & CD20 < 1.5 & CD7 < 1.5 & `HLA-DR` > 1.5"
NK = "CD7 > 2.3 & `HLA-DR` < 3.5"
ANTIGEN_PRESENTING = "`HLA-DR` > 2 & CD7 < 2"
GATES_BY_DATASET = {
    "bcrxl": {
        "CD4+ T": "CD3 > 1.5 & CD20 < 2 & CD4 > 2.5",
        "CD4- T": "CD3 > 1.5 & CD20 < 2 & CD4 < 1",
        "IgM+ B": f"{B_CELL} & IgM > 1.5",
        "IgM- B": f"{B_CELL} & IgM < 0.7",
        "NK": "CD3 < 1 & CD20 < 1.5 & CD7 > 2.5 & `HLA-DR` < 2",
        "monocytes": f"{MYELOID} & CD33 > 1 & CD123 < 2",
        "pDC": f"{MYELOID} & CD123 > 2.5 & CD33 < 1",
        "unstained": "CD3 < 1 & CD20 < 1 & CD7 < 1 & `HLA-DR` < 1 & CD33 < 1 & CD4 < 1",
    },
    "krieg": {
        "CD16+ NK": f"{NK} & CD16 > 2",
        "CD16- NK": f"{NK} & CD16 < 1 & CD56 > 1.5",
        "classical monocytes": f"{ANTIGEN_PRESENTING} & CD11c > 2 & CD14 > 1.5 & CD16 < 1.2",
        "CD16+ monocytes": f"{ANTIGEN_PRESENTING} & CD11c > 2 & CD16 > 2",
        "cDC2": f"{ANTIGEN_PRESENTING} & CD11c > 2 & CD14 < 0.7 & CD16 < 1.2 & CD1c > 2",
        "pDC": f"{ANTIGEN_PRESENTING} & CD11c < 1.3 & CD123 > 2.5",
    },
}


def load_model_labelled_batches(dataset: str) -> list[LabelledCells]:
    """Return each batch of `dataset` as pooled cells, labelled from 1 by the first gate that contains them."""
    directory = get_dataset_directory(dataset)
    samples = read_samples(directory / "samples.tsv")
    cohort_cells = pd.concat(
        [read_type_markers(directory, sample) for sample in samples],
        keys=[sample.columns.get("batch", "") for sample in samples],
    )
    batches = []
    for _, cells in cohort_cells.groupby(level=0):
        masks = [cells.eval(expression) for expression in GATES_BY_DATASET[dataset].values()]
        batches.append((cells.to_numpy(), np.select(masks, range(1, len(masks) + 1))))
    return batches
