"""The versions of the software that ran each job, which the report cites."""

import platform
from collections.abc import Collection, Mapping
from importlib.metadata import distributions

from halx import __version__
from halx.pipeline.lease import PlannedJob
from halx.pipeline.manifest import Manifest

# The distribution of each cited library, by the package that it installs.
CITED_DISTRIBUTIONS = {
    "snakemake": "snakemake",
    "numpy": "numpy",
    "scipy": "scipy",
    "numba": "numba",
    "pandas": "pandas",
    "sklearn": "scikit-learn",
    "umap": "umap-learn",
    "openTSNE": "openTSNE",
    "flowutils": "flowutils",
    "matplotlib": "matplotlib",
    "plotly": "plotly",
}
PAGE_PACKAGES = {"plotly"}  # the report's own job computes no table


def get_installed_versions(packages: Collection[str]) -> dict[str, str]:
    """Return the versions of halx, Python, Snakemake and the cited libraries among the top-level `packages`."""
    versions = {"halx": __version__, "Python": platform.python_version()}
    for package, name in CITED_DISTRIBUTIONS.items():
        if package == "snakemake" or package in packages:
            distribution = next(iter(distributions(name=name)), None)
            if distribution:
                versions[name] = distribution.version
    return versions


def collect_cited_versions(
    manifest: Manifest, plan: Mapping[str, PlannedJob], job_name: str
) -> dict[str, str]:
    """Return, by name, the versions that ran the jobs upstream of `job_name`, as "1.0 and 1.1" if they differ."""
    upstream_names: set[str] = set()
    pending = set(plan[job_name].dependencies)
    while pending:
        upstream_names |= pending
        pending = {name for job in pending for name in plan[job].dependencies} - upstream_names
    recorded = [manifest.read_entry(name).versions for name in upstream_names]
    installed = get_installed_versions(PAGE_PACKAGES)
    recorded.append({name: installed[name] for name in PAGE_PACKAGES})
    cited = {}
    for name in ("halx", "Python", *CITED_DISTRIBUTIONS.values()):
        if distinct_versions := {versions[name] for versions in recorded if name in versions}:
            cited[name] = " and ".join(sorted(distinct_versions))
    return cited
