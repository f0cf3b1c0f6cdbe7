"""A seeded, simulated lupus study: its sample sheet, its panel and its FCS files."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path

from halx.cohort.config_types import SimulationConfig
from halx.cohort.simulated_populations import METAL_BY_MARKER, PLANTED_POPULATION, POPULATIONS
from halx.errors import HalxError
from halx.io.tables import write_records

BATCH_COUNT = 3


def build_study_sheet(settings: SimulationConfig) -> list[dict[str, str]]:
    """Return the rows of samples.tsv for `settings`, sorted by name. Donors are assigned to batches round-robin."""
    groups = (("HD", "healthy", settings["controls"]), ("SLE", "lupus", settings["cases"]))
    rows = [
        {
            "sample": f"{prefix}{donor_index + 1:03d}_{tissue}",
            "file": f"{prefix}{donor_index + 1:03d}_{tissue}.fcs",
            "subject": f"{prefix}{donor_index + 1:03d}",
            "group": group,
            "batch": f"batch{donor_index % BATCH_COUNT + 1}",
            "tissue": tissue,
        }
        for prefix, group, donor_count in groups
        for donor_index in range(donor_count)
        for tissue in settings["tissues"]
    ]
    if not 0 < len(rows) <= settings["cells"]:
        raise HalxError(
            f"simulation: {settings['cells']} cells cannot fill {len(rows)} files. "
            "Ask for at least one donor, and at least one cell for each of the donors' samples."
        )
    return sorted(rows, key=lambda row: row["sample"])


def build_study_panel() -> list[dict[str, str]]:
    """Return the rows of the simulated study's panel.tsv."""
    return [
        {"marker": marker, "channel": f"{metal}Di", "role": "type", "transform": "arcsinh", "cofactor": "5"}
        for marker, metal in METAL_BY_MARKER.items()
    ]


def write_study(
    folder: str | PathLike[str],
    settings: SimulationConfig,
    seed: int,
    threads: int = 1,
    custom_panel: tuple[Sequence[dict[str, str]], Callable[..., None]] | None = None,
) -> None:
    """Write the FCS files, samples.tsv, panel.tsv and populations.tsv, which names the true labels, to `folder`.

    The files depend on `settings` and `seed`, but not on the number of `threads`. `custom_panel` replaces the
    default panel's rows and `write_simulated_sample`.
    """
    from halx.cohort.simulated_events import sample_event_counts, write_simulated_sample

    output_directory = Path(folder)
    sheet = build_study_sheet(settings)
    panel, write_sample = custom_panel or (build_study_panel(), write_simulated_sample)
    event_counts = sample_event_counts([row["sample"] for row in sheet], settings["cells"], seed)
    with ThreadPoolExecutor(threads) as pool:
        futures = [
            pool.submit(
                write_sample, output_directory / row["file"], row, event_count, settings["batch_effect"], seed
            )
            for row, event_count in zip(sheet, event_counts, strict=True)
        ]
    for future in futures:
        future.result()
    populations = [
        {"label": str(label), "population": name, "planted": "yes" if name == PLANTED_POPULATION else "no"}
        for label, (name, _, _) in enumerate(POPULATIONS, 1)
    ]
    write_records(output_directory / "populations.tsv", populations)
    write_records(output_directory / "panel.tsv", panel)
    write_records(output_directory / "samples.tsv", sheet)
