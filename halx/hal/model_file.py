"""The container format of model.npz, and the validation of its kind and version."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from typing import Any

from numpy.typing import NDArray

from halx.errors import HalxError
from halx.io.archive import read_archive, write_archive

FILE_KIND = "halx-model"
FORMAT_VERSION = 1


def write_model(
    path: str | PathLike[str], metadata: Mapping[str, Any], components: Mapping[str, Mapping[str, NDArray]]
) -> None:
    """Write JSON `metadata` to `path`, with each array of `components` under the key "<component>.<name>"."""
    arrays = {
        f"{component}.{name}": values
        for component, component_arrays in components.items()
        for name, values in component_arrays.items()
    }
    write_archive(path, {"kind": FILE_KIND, "format": FORMAT_VERSION, **metadata}, arrays)


@contextmanager
def open_model(path: str | PathLike[str]) -> Iterator[tuple[dict[str, Any], dict[str, dict[str, NDArray]]]]:
    """Yield the metadata of the model at `path`, and its arrays by component.

    A KeyError, TypeError or ValueError in the `with` block is reported as a damaged file.
    """
    metadata, arrays = read_archive(path)
    version = metadata.get("format")
    if metadata.get("kind") != FILE_KIND or not isinstance(version, int):
        raise HalxError(f"{path} is not a HAL-x model. Give the model.npz of a halx run or of HalX.save.")
    if version > FORMAT_VERSION:
        raise HalxError(
            f"{path} has model format {version}, and this halx reads up to format {FORMAT_VERSION}. Upgrade halx."
        )
    components: dict[str, dict[str, NDArray]] = {}
    for key, values in arrays.items():
        component, _, name = key.partition(".")
        components.setdefault(component, {})[name] = values
    try:
        yield metadata, components
    except (KeyError, TypeError, ValueError) as error:
        raise HalxError(f"{path} is damaged ({error}). Restore it, or train the model again.") from None
