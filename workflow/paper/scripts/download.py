import shutil
from pathlib import Path

from halx.pipeline.job import run_job
from workflow.paper.download import download_file
from workflow.paper.registry import get_pinned_file


def fetch_pinned_file(checksum: str, file: Path) -> None:
    """Write the download with `checksum` to `file`, reusing an earlier copy if it is intact.

    The mirror is not a parameter, because another URL for the same bytes must rerun nothing.
    """
    if Path(snakemake.output.file).is_file():
        shutil.copyfile(snakemake.output.file, file)
    url = get_pinned_file(snakemake.wildcards.file, snakemake.config["paper"].get("mirror"))["url"]
    download_file(url, checksum, file)


run_job(snakemake, fetch_pinned_file)
