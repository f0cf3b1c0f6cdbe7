"""Fetching one pinned file."""

from pathlib import Path
from typing import Any

import pooch

from halx.errors import HalxError
from workflow.paper.registry import compute_git_blob_hash

RETRY_COUNT = 3


def download_file(url: str, checksum: str, path: Path, retry_count: int = RETRY_COUNT) -> None:
    """Download `url` to `path`, unless that file already has the git blob hash `checksum`.

    The file appears complete and verified, or not at all. A failure is retried `retry_count` times.
    """
    if path.is_file() and compute_git_blob_hash(path) == checksum:
        return
    path.unlink(missing_ok=True)

    def fetch_and_verify(url: str, temporary_path: str, fetcher: Any) -> None:
        """Download `url` to `temporary_path`, and raise `ValueError` if its git blob hash is wrong."""
        pooch.HTTPDownloader(progressbar=True)(url, temporary_path, fetcher)
        # Pooch's own checksums cover the bytes alone, and git's also cover a prefix. It retries a ValueError.
        actual_checksum = compute_git_blob_hash(Path(temporary_path))
        if actual_checksum != checksum:
            raise ValueError(f"its checksum is {actual_checksum}, not {checksum}")

    fetcher = pooch.Pooch(path.parent, "", {path.name: None}, {path.name: url}, retry_if_failed=retry_count)
    try:
        fetcher.fetch(path.name, downloader=fetch_and_verify)
    except (OSError, ValueError) as error:
        raise HalxError(
            f"{url} could not be downloaded in {retry_count + 1} attempts: {error}. Run again, put the file in "
            "HALX_DATA, or list its data set in paper.skip."
        ) from None
