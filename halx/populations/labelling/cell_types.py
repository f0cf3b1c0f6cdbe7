"""Fit cell types to a subsample with equal numbers of cells from each file, and classify every event."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from halx.cell_types.evidence import build_evidence_table, find_subtype_indices
from halx.cell_types.marker_logic import MarkerLogicTypeModel
from halx.cell_types.model_file import TypeModel, load_type_model, save_type_model
from halx.cell_types.supervised import MAX_BATCH_CELLS, MAX_TRAINING_CELLS, SupervisedTypeModel
from halx.cohort.cell_type_table import UNKNOWN_CELL_TYPE, split_type_path
from halx.errors import HalxError
from halx.io.tables import write_table
from halx.numerics.arrays import Float32Array, IndexArray, Int16Array
from halx.numerics.sampling import create_sample_rng, subsample_rows
from halx.populations.labelling.plans import CellTypePlan
from halx.populations.model import PREGATED_LEAF, Population, Populations
from halx.populations.source_files import SourceFiles
from halx.populations.store import read_leaves, read_populations, write_labels, write_populations
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells

MAX_SUBSAMPLE_CELLS = 200_000


def fit_types(
    cells: CellFiles,
    plan: CellTypePlan,
    truth: SourceFiles | None,
    seed: int,
    types: Path,
    populations: Path,
    evidence: Path,
) -> None:
    """Fit cell types to `cells`: from the labels of `truth` if there is one, and else from the `plan`'s definitions.

    Writes the model to `types`, the types' hierarchy to `populations`, and their marker evidence to `evidence`.
    """
    cohort = CohortCells(cells)
    subsample = cohort.subsample_cells(MAX_SUBSAMPLE_CELLS, seed).cells
    model: TypeModel
    if truth:
        model = _fit_supervised_model(cohort, truth, plan.training_samples, seed)
    else:
        model = MarkerLogicTypeModel.fit(subsample, cohort.markers, plan.definitions, seed)
    save_type_model(types, model, cohort.markers, {"preparation": cells.preparation.to_dict()})
    write_populations(populations, build_type_populations(model.names))
    write_table(evidence, build_evidence_table(model, subsample, cohort.markers, plan.definitions, seed))


def _fit_supervised_model(
    cohort: CohortCells, truth: SourceFiles, training_samples: Sequence[str], seed: int
) -> SupervisedTypeModel:
    """Fit a classifier to the terminal populations of `truth` in `training_samples`, balancing samples and classes.

    A sample without gated cells is skipped. In the others, an ungated cell is an example of Unknown.
    """
    truth_populations, resolved_samples = read_populations(truth.populations).select_resolved(
        training_samples
    )
    code_by_leaf, names_by_code = truth_populations.encode_terminal_populations()
    codes_by_sample: dict[str, Int16Array] = {}
    for sample in resolved_samples:
        codes = code_by_leaf[read_leaves(truth.labels, sample)]
        if (codes > 0).any():
            codes_by_sample[sample] = codes
    if not codes_by_sample:
        raise HalxError(
            "cell_types: no cell that passed the pre-gates has a label to learn from, in a sample whose gates are "
            "all resolved."
        )
    training_cells = []
    training_codes = []
    for sample, codes in codes_by_sample.items():
        rng = create_sample_rng(seed, f"types {sample}")
        class_rows = [np.flatnonzero(codes == code) for code in np.unique(codes[codes >= 0])]
        quota = 4 * MAX_TRAINING_CELLS // (len(codes_by_sample) * len(class_rows)) + 1
        selected_rows = np.sort(
            np.concatenate([rows[subsample_rows(len(rows), quota, rng)] for rows in class_rows])
        )
        training_cells.append(cohort.read_cells(sample, selected_rows))
        training_codes.append(codes[selected_rows])
    type_names = [UNKNOWN_CELL_TYPE, *names_by_code.values()]
    return SupervisedTypeModel.fit(
        np.concatenate(training_cells), np.concatenate(training_codes), type_names, seed
    )


def apply_types(cells: CellFiles, types: Path, shard: Path) -> None:
    """Classify every event of `cells` with the model in `types`, and write the label files to `shard`."""
    cohort = CohortCells(cells)
    model, markers = load_type_model(types)
    for sample in cohort.sample_names:
        type_indices, confidences = _classify_sample(cohort, sample, model, markers)
        leaves = np.where(cohort.get_retained_mask(sample), type_indices, PREGATED_LEAF).astype(np.int16)
        write_labels(shard, sample, {"leaf": leaves, "confidence": confidences.astype(np.float16)})


def _classify_sample(
    cohort: CohortCells, sample: str, model: TypeModel, markers: Sequence[str]
) -> tuple[IndexArray, Float32Array]:
    """Return each event's type index and confidence. A supervised `model` is first adapted to the `sample`."""
    if isinstance(model, SupervisedTypeModel):
        retained_rows = np.flatnonzero(cohort.get_retained_mask(sample))
        stride = len(retained_rows) // MAX_BATCH_CELLS + 1
        model = model.adapt_to_batch(cohort.read_cells(sample, retained_rows[::stride], markers))
    block_results = cohort.map_blocks(sample, lambda _, block: model.classify_cells(block), markers)
    type_indices, confidences = zip(*block_results, strict=True)
    return np.concatenate(type_indices), np.concatenate(confidences)


def build_type_populations(names: Sequence[str]) -> Populations:
    """Return a population for each type path in `names`. A type's leaf has the cells in none of its subtypes."""
    paths = [split_type_path(name, set(names)) for name in names]
    populations = []
    for index, (name, path) in enumerate(zip(names, paths, strict=True)):
        parent = paths.index(path[:-1]) if len(path) > 1 else None
        populations.append(Population(index, name, find_subtype_indices(paths, path), parent))
    return Populations.from_single_depth(len(names), populations)
