"""halx's gate counts beside those that FlowJo stored in the public workspaces."""

from pathlib import Path

from halx.preprocessing.gates.gate_file import read_gate_file
from halx.preprocessing.gates.membership import SampleGates
from halx.preprocessing.gates.verification import verify_gates

WORKSPACE_DATASETS = ("ics", "cord", "mouse_flow")


def open_sample_gates(gate_path: Path, fcs_path: Path) -> SampleGates:
    """Return the verified gates in `gate_path` for the sample in `fcs_path`."""
    files = {"sample": fcs_path}
    return SampleGates(verify_gates(read_gate_file(gate_path, files), files), "sample", fcs_path)


def compare_gate_counts(directory: Path) -> dict[tuple[str, str], tuple[int, int | None]]:
    """Return, by file name and gate path, halx's event count and the count in `directory`/gating.wsp."""
    counts = {}
    for fcs_path in sorted(directory.glob("*.fcs")):
        gates = open_sample_gates(directory / "gating.wsp", fcs_path)
        for gate in gates.strategy.gates:
            name = "/".join(gate.path)
            counts[fcs_path.name, name] = (int(gates.compute_members(name).sum()), gate.stored_count)
    return counts
