"""The lab's gates: counts beside FlowJo's on three workspaces, and the time for 10⁷ events beside FlowKit's."""

import re
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import flowkit
import numpy as np

from halx.cohort.simulated_events import write_simulated_fcs
from halx.io.events import open_events
from halx.populations.labelling.lab_gates import label_sample
from tests.support.datasets import get_dataset_directory
from tests.support.flowjo_counts import WORKSPACE_DATASETS, compare_gate_counts, open_sample_gates

# Applies the gates of a workspace to an FCS file, given their paths.
type GatingFunction = Callable[[Path, Path], None]

EVENT_COUNT = 10**7
BLOCK_COUNT = 100


def write_resampled_sample(output_directory: Path, event_count: int) -> tuple[Path, Path]:
    """Write `mouse_flow`, resampled to `event_count` events; return the paths of its workspace and FCS file."""
    data_directory = get_dataset_directory("mouse_flow")
    source = open_events(data_directory / "68983.fcs")
    events = source.read_events()
    rng = np.random.default_rng(0)
    blocks = (events[rng.integers(len(events), size=event_count // BLOCK_COUNT)] for _ in range(BLOCK_COUNT))
    fcs_path = output_directory / "68983.fcs"
    write_simulated_fcs(fcs_path, blocks, event_count, source.channels)
    # halx verifies the workspace's stored counts, so they are scaled to the new file.
    scale = event_count / len(events)
    xml = (data_directory / "gating.wsp").read_text(encoding="utf-8")
    xml = re.sub(r'"\$TOT"\s+value="\d+"', f'"$TOT" value="{event_count}"', xml)
    xml = re.sub(r' count="(\d+)"', lambda match: f' count="{round(int(match[1]) * scale)}"', xml)
    workspace_path = output_directory / "gating.wsp"
    workspace_path.write_text(xml, encoding="utf-8")
    return workspace_path, fcs_path


def gate_with_halx(workspace_path: Path, fcs_path: Path) -> None:
    """Verify the gates in `workspace_path`, and label every event of `fcs_path` with them."""
    gates = open_sample_gates(workspace_path, fcs_path)
    is_retained = np.ones(open_events(fcs_path).n_events, bool)
    label_sample(gates, list(gates.strategy.gates_by_path), is_retained)


def gate_with_flowkit(workspace_path: Path, fcs_path: Path) -> None:
    """Apply the gates in `workspace_path` to `fcs_path` with FlowKit."""
    strategy = flowkit.parse_wsp(str(workspace_path))["samples"][fcs_path.name]["gating_strategy"]
    strategy.gate_sample(flowkit.Sample(str(fcs_path), sample_id=fcs_path.name))


def measure_gating(apply_gates: GatingFunction, workspace_path: Path, fcs_path: Path) -> str:
    """Call `apply_gates` on the two paths, and format its wall time and this process's peak memory."""
    start = time.perf_counter()
    apply_gates(workspace_path, fcs_path)
    seconds = time.perf_counter() - start
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{seconds:.1f} s, {peak_gigabytes:.2f} GB"


def main() -> None:
    """Print the agreement with FlowJo's counts, then each tool's time and memory."""
    for dataset in WORKSPACE_DATASETS:
        counts = compare_gate_counts(get_dataset_directory(dataset))
        differences = [abs(actual - (expected or 0)) for actual, expected in counts.values()]
        print(
            f"{dataset}: {differences.count(0)} of {len(differences)} equal; at most {max(differences)} events off"
        )
    with TemporaryDirectory() as directory:
        paths = write_resampled_sample(Path(directory), EVENT_COUNT)
        for tool, apply_gates in {"halx": gate_with_halx, "FlowKit": gate_with_flowkit}.items():
            # Peak memory is per process, so each tool gets a new one.
            with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:
                print(tool, executor.submit(measure_gating, apply_gates, *paths).result())


if __name__ == "__main__":
    main()
