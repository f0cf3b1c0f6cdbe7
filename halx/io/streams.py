"""Open a file that may be gzipped."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import GzipFile
from pathlib import Path
from typing import IO, cast

from halx.errors import HalxError

GZIP_SIGNATURE = b"\x1f\x8b"


@contextmanager
def open_binary_stream(path: Path) -> Iterator[IO[bytes]]:
    """Yield a stream of the decompressed bytes at `path`. A read error becomes a HalxError that names `path`."""
    try:
        with path.open("rb") as stream:
            is_gzipped = stream.peek(2).startswith(GZIP_SIGNATURE)
            yield cast(IO[bytes], GzipFile(fileobj=stream)) if is_gzipped else stream
    except (OSError, EOFError, zlib.error) as error:
        raise HalxError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from error
