"""What a user would write instead of the workflow: FlowIO and FlowSOM, from FCS files to counts at five depths.

It runs in the peers' environment, as `python flowsom_script.py DATA_DIRECTORY COUNTS_TSV`. Each file is read once.
"""

import sys
from collections.abc import Iterable
from pathlib import Path

import flowio
import numpy as np
import pandas as pd
from flowsom.models import ConsensusCluster, SOMEstimator

TRAINING_CELL_COUNT = 100_000
METACLUSTER_COUNTS = (10, 15, 20, 30, 40)
GRID_SIZE = 10


def read_cells(path: Path, channels: Iterable[str]) -> np.ndarray:
    """Return the events × `channels` of the float32 FCS file at `path`, as arcsinh(x / 5)."""
    fcs = flowio.FlowData(str(path))
    events = np.frombuffer(fcs.events, np.float32).reshape(fcs.event_count, -1)
    columns = [fcs.pnn_labels.index(channel) for channel in channels]
    return np.arcsinh(events[:, columns] / 5)


def main(data_directory: Path, output_path: Path) -> None:
    """Cluster the study in `data_directory`, and write its samples × metaclusters counts to `output_path`."""
    sheet = pd.read_csv(data_directory / "samples.tsv", sep="\t")
    panel = pd.read_csv(data_directory / "panel.tsv", sep="\t")
    samples = [read_cells(data_directory / name, panel.channel) for name in sheet.file]
    rng = np.random.default_rng(0)
    quota = TRAINING_CELL_COUNT // len(samples)
    subsamples = [rng.choice(cells, min(quota, len(cells)), replace=False) for cells in samples]
    som = SOMEstimator(xdim=GRID_SIZE, ydim=GRID_SIZE, seed=0)
    som.fit(np.concatenate(subsamples))
    node_counts = pd.DataFrame(
        [np.bincount(som.predict(cells).astype(int), minlength=GRID_SIZE**2) for cells in samples]
    )
    tables = {}
    for count in METACLUSTER_COUNTS:
        metacluster_by_node = ConsensusCluster(n_clusters=count).fit_predict(som.codes)
        tables[count] = node_counts.T.groupby(metacluster_by_node).sum().T
    pd.concat(tables, axis=1).set_index(sheet["sample"]).to_csv(output_path, sep="\t")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
