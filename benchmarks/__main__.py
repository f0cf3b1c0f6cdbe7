"""Every figure of docs/benchmarks.md: `python -m benchmarks`. With `accuracy`, those of the methods' pages."""

import subprocess
import sys

SPEED_BENCHMARKS = (
    "whole_runs",
    "tenfold",
    "export_speed",
    "clustering_speed",
    "own_code",
    "gating_speed",
    "reading",
)
ACCURACY_BENCHMARKS = (
    "accuracy",
    "cell_types",
    "gating_accuracy",
    "sorting",
    "differential_power",
    "calibration",
    "robustness",
    "prediction",
    "file_size",
)

for name in ACCURACY_BENCHMARKS if sys.argv[1:] == ["accuracy"] else SPEED_BENCHMARKS:
    print(f"\n# {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
