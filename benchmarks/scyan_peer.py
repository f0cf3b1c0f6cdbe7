"""Run Scyan on one data set, under a Python that has it: `scyan_peer.py cells.csv table.csv names.csv`."""

import sys
import time

import pandas as pd
import scyan
from anndata import AnnData


def main(cells_path: str, table_path: str, output_path: str) -> None:
    """Label the cells in `cells_path` by the table in `table_path`; write `output_path` and print the CPU seconds."""
    table = pd.read_csv(table_path, index_col=0)
    cells = AnnData(pd.read_csv(cells_path).astype("float32"))
    start = time.process_time()
    scyan.preprocess.scale(cells)
    model = scyan.Scyan(cells, table)
    model.fit()
    model.predict().astype(object).fillna("Unknown").to_csv(output_path, index=False)
    print(f"\n{time.process_time() - start}")


if __name__ == "__main__":
    main(*sys.argv[1:])
