"""The papers' data sets as cohorts, one for each setting that is compared. Importable without NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from halx.cohort.config import resolve_config
from halx.cohort.sample_sheet import Sample
from halx.pipeline.planning.cohort import Cohort
from halx.pipeline.planning.loading import load_cohort
from workflow.paper.registry import FULL, PAPER_DIRECTORY, STAND_IN, SUBSET, DataSet

type DataSets = Mapping[str, DataSet]

FLOWCAP_NAMES = ("gvhd", "hsct", "dlbcl", "wnv", "nd")
HIPC_GATING: dict[str, dict[str, Any]] = {
    "paper": {"method": "paper", "threshold": 0.1, "phenotypes": "t_cells"},
    "defaults": {"phenotypes": "t_cells"},
}
EXAMPLE_SAMPLE_NAME = "W2_6"  # Stanford's third replicate of subject 1349
SAMPLES_PER_CENTRE = 9
PUBLIC_FILE_GB = 0.005  # about the size of each; the shards must not change once they are downloaded


class LevineSet(NamedTuple):
    """A Levine set's gated cells, or all of them, in a file that a rule writes."""

    data_set: DataSet
    is_gated: bool
    sample: Sample

    @property
    def title(self) -> str:
        """The column heading in Table 1."""
        return str(self.data_set.entry["title"]) + ("" if self.is_gated else ", all cells")


def get_levine_sets(data_sets: DataSets) -> dict[str, LevineSet]:
    """Return the Levine sets among `data_sets`, keyed by `<name>_gated` and `<name>_all`."""
    return {
        f"{name}_{selection}": LevineSet(
            data_sets[name],
            selection == "gated",
            Sample(name, PAPER_DIRECTORY / "data" / f"{name}_{selection}.fcs"),
        )
        for selection in ("gated", "all")
        for name in ("levine13", "levine32")
        if name in data_sets and (selection == "gated" or data_sets[name].entry.get("ungated", True))
    }


def select_hipc_example(hipc: DataSet) -> tuple[Sample, dict[str, DataSet]]:
    """Return the sample of `hipc` that is closest to the paper's example, and the data sets that depend on it.

    Those are keyed by exhibit, and describe the data of each exhibit that uses only that sample or its centre.
    """
    example = max(
        hipc.samples,
        key=lambda sample: (
            sample.name == EXAMPLE_SAMPLE_NAME,
            sample.columns["centre"] == "Stanford",
            sample.columns["subject"] == "1349",
        ),
    )

    def describe_subset(kind: str, detail: str) -> DataSet:
        """Return the HIPC data set with `detail` and `kind`; a stand-in keeps its kind."""
        return replace(hipc, kind=STAND_IN if hipc.kind == STAND_IN else kind, detail=detail)

    origin = "{centre}'s replicate {replicate} of subject {subject}".format_map(example.columns)
    description = f"{example.name}, {origin}"
    if example.name == EXAMPLE_SAMPLE_NAME:
        sample_data = describe_subset(FULL, description)
    else:
        sample_data = describe_subset(STAND_IN, f"{description}; the paper has {EXAMPLE_SAMPLE_NAME}")
    centre = example.columns["centre"]
    sample_count = sum(sample.columns["centre"] == centre for sample in hipc.samples)
    kind = FULL if sample_count == SAMPLES_PER_CENTRE else SUBSET
    if centre != "Stanford":
        kind = STAND_IN
    exhibit_data = {f"cytometree_{name}": sample_data for name in ("fig1", "fig2", "fig4", "table1")}
    exhibit_data["cytometree_fig3"] = describe_subset(
        kind, f"{sample_count} of {centre}'s samples; the paper has Stanford's 9"
    )
    return example, exhibit_data


def build_paper_cohorts(data_sets: DataSets, settings: Mapping[str, Any], seed: int) -> dict[str, Cohort]:
    """Return the cohorts of `data_sets`, keyed by their directory names under results/paper/cohorts/.

    `settings` is the config's `paper` key, and `seed` is every cohort's random seed.
    """
    cohorts: dict[str, Cohort] = {}

    def add_cohort(
        name: str, data_set: DataSet, overrides: Mapping[str, Any], samples: Sequence[Sample] = ()
    ) -> None:
        """Add the cohort `name`: `samples`, or else all of `data_set`, with the config `overrides`."""
        table_paths = (
            {} if "simulation" in data_set.config else {"samples": "samples.tsv", "panel": "panel.tsv"}
        )
        config = resolve_config(
            {"name": name, "seed": seed, **table_paths, **data_set.config, **overrides}, "paper"
        )
        config["name"] = f"paper/cohorts/{name}"
        samples = samples or data_set.samples
        if "simulation" in config:
            cohorts[name] = load_cohort(config)
        elif data_set.user_cohort:
            cohorts[name] = replace(data_set.user_cohort, config=config)
        else:
            labelled_samples = () if "comparison" in config else samples
            cohorts[name] = Cohort(
                config, samples, data_set.preparation, labelled_samples, False, PUBLIC_FILE_GB * len(samples)
            )

    for settings_name, halx_settings in {"paper": settings["halx"], "defaults": {}}.items():
        clustering_config = halx_settings | {"gating": {"enabled": False}}
        for name, levine in get_levine_sets(data_sets).items():
            add_cohort(f"{name}_{settings_name}", levine.data_set, clustering_config, [levine.sample])
        for name in data_sets.keys() & ({"lupus"} if settings_name == "paper" else {"lupus", "krieg"}):
            add_cohort(f"{name}_{settings_name}", data_sets[name], clustering_config)
    for name in filter(data_sets.__contains__, FLOWCAP_NAMES):
        add_cohort(f"{name}_defaults", data_sets[name], {})
        for threshold in settings["thresholds"]:
            add_cohort(
                f"{name}_t{threshold:g}",
                data_sets[name],
                {"gating": {"method": "paper", "threshold": threshold}},
            )
    if "hipc" not in data_sets:
        return cohorts
    for settings_name, gating in HIPC_GATING.items():
        add_cohort(f"hipc_{settings_name}", data_sets["hipc"], {"gating": gating})
        add_cohort(
            f"hipc_example_{settings_name}",
            data_sets["hipc"],
            {"gating": gating},
            [select_hipc_example(data_sets["hipc"])[0]],
        )
    return cohorts
