"""Store arrays and JSON metadata in one .npz file, without pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from typing import TYPE_CHECKING, Any

from halx.errors import HalxError
from halx.io.atomic import write_atomically

if TYPE_CHECKING:
    from numpy.typing import NDArray

METADATA_MEMBER = "meta.json"
# The exceptions that zipfile, json and NumPy raise for a corrupt archive.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def write_archive(path: str | PathLike[str], metadata: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write the JSON-serialisable `metadata` and the named `arrays` to `path`, atomically."""
    import numpy as np

    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        # A default ZipInfo has a fixed date, so equal contents give equal bytes.
        archive.writestr(zipfile.ZipInfo(METADATA_MEMBER), json.dumps(metadata))
        for name, values in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(values), allow_pickle=False)


def read_metadata(path: str | PathLike[str]) -> dict[str, Any]:
    """Return the metadata of the archive at `path`, without importing NumPy."""
    with _open_archive(path) as archive:
        return dict(json.loads(archive.read(METADATA_MEMBER)))


def read_archive(path: str | PathLike[str]) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the metadata of the archive at `path`, and its arrays by name."""
    with _open_archive(path) as archive:
        arrays = {
            member_name.removesuffix(".npy"): _read_member_array(archive, member_name)
            for member_name in archive.namelist()
            if member_name != METADATA_MEMBER
        }
        return dict(json.loads(archive.read(METADATA_MEMBER))), arrays


def read_array(path: str | PathLike[str], name: str) -> NDArray[Any]:
    """Return the array `name` of the archive at `path`, without reading the others."""
    with _open_archive(path) as archive:
        return _read_member_array(archive, f"{name}.npy")


def _read_member_array(archive: zipfile.ZipFile, member_name: str) -> NDArray[Any]:
    """Return the array in the .npy member `member_name`, after verifying its checksum."""
    import numpy as np

    with archive.open(member_name) as member:
        values = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # zipfile verifies the checksum only at the end of a member
    return values


@contextmanager
def _open_archive(path: str | PathLike[str]) -> Iterator[zipfile.ZipFile]:
    """Yield the ZIP file at `path`. A read error in the block becomes a HalxError that names `path`."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except FileNotFoundError:
        raise HalxError(f"{path}: no such file.") from None
    except _CORRUPTION_ERRORS as error:
        raise HalxError(f"{path} is damaged or was not written by halx ({error}).") from None
