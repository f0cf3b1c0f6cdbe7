"""The splitting rule of Commenges et al. (2018)."""

import numpy as np
from numpy.typing import NDArray

from halx.cytometree.growth import Split, SplitRule
from halx.cytometree.mixture import build_histogram, fit_mixture
from halx.numerics.arrays import IndexArray


def build_paper_rule(cells: NDArray[np.floating], min_gain: float, skip_zeros: bool) -> SplitRule:
    """Return the paper's `SplitRule` for `cells` (cells, markers).

    It proposes each marker that no ancestor gates on and whose D is at least `min_gain`, with the threshold at
    equal posteriors. `skip_zeros` is the mass cytometry variant: zeros are negative, and excluded from the fit.
    """
    columns = np.ascontiguousarray(cells.T)

    def propose_splits(
        rows: IndexArray, used_markers: tuple[int, ...], forced_marker: int | None
    ) -> list[Split]:
        """Return the splits of the node at `rows`, in descending order of D."""
        unused_markers = set(range(len(columns))).difference(used_markers)
        splits = []
        for marker in unused_markers if forced_marker is None else [forced_marker]:
            values = columns[marker].take(rows)
            if skip_zeros:
                values = values.compress(values != 0)
            if len(values) < 2:
                continue
            histogram = build_histogram(values)
            if histogram.variance == 0:
                continue
            mixture = fit_mixture(histogram)
            if mixture.aic_gain >= min_gain or marker == forced_marker:
                threshold = mixture.compute_threshold()
                splits.append(Split(marker, max(threshold, 0.0) if skip_zeros else threshold, mixture))
        return sorted(splits, key=lambda split: (-split.mixture.aic_gain, split.marker))

    return propose_splits
