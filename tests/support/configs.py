"""Config settings for the simulated study."""

from typing import Any

DEFAULT_ANALYSIS: dict[str, Any] = {
    "pregates": ["beads", "dead", "singlets", "cd45"],
    "comparison": {"case": "lupus", "control": "healthy", "within": "tissue"},
}
ALL_FEATURES: dict[str, Any] = {
    "pregates": ["time", *DEFAULT_ANALYSIS["pregates"]],
    "alignment": {"references": "all"},
    "cell_types": "human",
    "subclusters": [{"of": "CD4 T cell"}],
    "sorting": ["Classical monocyte"],
    "comparison": [DEFAULT_ANALYSIS["comparison"] | {"predict": True}],
    "export": ["fcs", "anndata"],
}
