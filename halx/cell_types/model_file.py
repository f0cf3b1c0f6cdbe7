"""A fitted cell type model as an archive of plain arrays."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from halx.cell_types.marker_logic import MarkerLogicTypeModel, SubtypeStage
from halx.cell_types.staining_landmarks import StainingReference
from halx.cell_types.subtype_classifier import SubtypeMixture
from halx.cell_types.supervised import SupervisedTypeModel
from halx.errors import HalxError
from halx.io.archive import read_archive, write_archive
from halx.preprocessing.thresholds import MarkerThresholds

type TypeModel = MarkerLogicTypeModel | SupervisedTypeModel
type NamedArrays = dict[str, NDArray[Any]]

FORMAT_VERSION = 1
# From each field of a class to the name of its array in the archive.
FOREST_ARRAY_NAMES = {name: name for name in ("roots", "nodes", "thresholds", "limits")}
STAINING_ARRAY_NAMES = {
    "type_indices": "types",
    "sizes": "sizes",
    "centres": "centres",
    "covariance": "covariance",
    "override_log_odds": "doubt",
}
MIXTURE_ARRAY_NAMES = {
    "signs": "logic",
    "definition_indices": "line",
    "centres": "centres",
    "whitening": "whitening",
    "offsets": "offsets",
}
THRESHOLD_ARRAY_NAMES = {name: name for name in MarkerThresholds._fields}


def save_type_model(
    path: Path, model: TypeModel, markers: Sequence[str], extra_metadata: Mapping[str, object]
) -> None:
    """Write `model`, whose input columns are `markers`, to `path`. `extra_metadata` must be serialisable as JSON.

    A correction for one batch's staining is not part of the model, and is not stored.
    """
    metadata = {"format": FORMAT_VERSION, "names": model.names, "markers": list(markers), **extra_metadata}
    arrays: NamedArrays = {}
    if isinstance(model, SupervisedTypeModel):
        arrays |= _pack_fields(model, FOREST_ARRAY_NAMES)
        if model.staining_reference:
            arrays |= _pack_fields(model.staining_reference, STAINING_ARRAY_NAMES)
    else:
        metadata["stages"] = list(model.stages)
        for parent, stage in model.stages.items():
            arrays |= _pack_fields(stage.mixture, MIXTURE_ARRAY_NAMES, f"{parent}/")
            arrays |= _pack_fields(stage.mixture.thresholds, THRESHOLD_ARRAY_NAMES, f"{parent}/")
            arrays[f"{parent}/types"] = stage.component_types
    write_archive(path, metadata, arrays)


def load_type_model(path: Path) -> tuple[TypeModel, list[str]]:
    """Return the model in the archive at `path`, and the markers that are its input columns."""
    metadata, arrays = read_archive(path)
    if metadata.get("format") != FORMAT_VERSION:
        raise HalxError(f"{path}: holds no cell types that this version of halx can read. Upgrade halx.")
    model: TypeModel
    if "stages" in metadata:
        stages = {parent: _unpack_stage(arrays, parent) for parent in metadata["stages"]}
        model = MarkerLogicTypeModel(metadata["names"], stages)
    else:
        # The earliest models have no staining reference.
        reference = (
            StainingReference(**_unpack_fields(arrays, STAINING_ARRAY_NAMES)) if "types" in arrays else None
        )
        forest_fields = _unpack_fields(arrays, FOREST_ARRAY_NAMES)
        model = SupervisedTypeModel(metadata["names"], staining_reference=reference, **forest_fields)
    return model, metadata["markers"]


def _pack_fields(instance: object, array_names: Mapping[str, str], prefix: str = "") -> NamedArrays:
    """Return the fields of `instance` under their `array_names`, each preceded by `prefix`."""
    return {prefix + array_name: getattr(instance, field) for field, array_name in array_names.items()}


def _unpack_fields(arrays: NamedArrays, array_names: Mapping[str, str], prefix: str = "") -> NamedArrays:
    """Return the `arrays` that `_pack_fields` stored with these `array_names` and `prefix`, by field."""
    return {field: arrays[prefix + array_name] for field, array_name in array_names.items()}


def _unpack_stage(arrays: NamedArrays, parent: int) -> SubtypeStage:
    """Return the stage of the type at index `parent`."""
    thresholds = MarkerThresholds(**_unpack_fields(arrays, THRESHOLD_ARRAY_NAMES, f"{parent}/"))
    mixture = SubtypeMixture(thresholds, **_unpack_fields(arrays, MIXTURE_ARRAY_NAMES, f"{parent}/"))
    return SubtypeStage(mixture, arrays[f"{parent}/types"])
