"""The default splitting rule: the paper's D, accepted only where the marker has a valley."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from halx.cytometree.density import bin_cells, build_grid, count_bins
from halx.cytometree.growth import Split
from halx.cytometree.marker_modes import DEEP_VALLEY_DEPTH, MarkerSplit, fit_marker_split, is_staining_shift
from halx.numerics.arrays import IndexArray

# A major node has at least this fraction of the cells.
MIN_MAJOR_NODE_FRACTION = 0.05
# A valley this deep in a major node is a reference: it supports splits on its marker in other nodes.
MIN_REFERENCE_VALLEY_DEPTH = 0.2
# A shoulder, which is a split without a valley in its node, requires this many times the minimum D.
SHOULDER_GAIN_FACTOR = 2


class ValleyRule:
    """Two `SplitRule`s: grow a tree with `scan_valleys` to find the reference valleys, then with `propose_splits`."""

    def __init__(
        self, cells: NDArray[np.floating], samples: NDArray[np.integer] | None, min_gain: float
    ) -> None:
        """Bin `cells` (cells, markers). `samples` has each cell's sample index, and `min_gain` is the minimum D."""
        self.cells = cells
        self.samples = samples
        self.min_gain = min_gain
        self.grid = build_grid(cells)
        self.bins = bin_cells(cells, self.grid)
        self.reference_valleys: dict[int, list[float]] = {}

    def scan_valleys(
        self, rows: IndexArray, used_markers: tuple[int, ...], forced_marker: int | None
    ) -> Iterator[Split]:
        """Return the splits at valleys of the node at `rows`, if it is major, and record its reference valleys.

        `used_markers` and `forced_marker` are ignored.
        """
        if len(rows) < MIN_MAJOR_NODE_FRACTION * len(self.cells):
            return iter(())
        splits = {}
        for marker, counts in enumerate(count_bins(self.bins, rows, self.grid)):
            split = fit_marker_split(counts, self.grid, marker, self.min_gain, np.inf)
            if split and split.is_bimodal and not self._is_staining_shift(rows, marker, split):
                splits[marker] = split
                if split.valley_depth > MIN_REFERENCE_VALLEY_DEPTH:
                    self.reference_valleys.setdefault(marker, []).append(split.valley_position)
        return _rank_splits(splits)

    def propose_splits(
        self, rows: IndexArray, used_markers: tuple[int, ...], forced_marker: int | None
    ) -> Iterator[Split]:
        """Return the splits of the node at `rows`: at a valley, or at a shoulder that spans a reference valley.

        A marker in `used_markers` requires a deep valley. A `forced_marker` is split unconditionally.
        """
        histograms = count_bins(self.bins, rows, self.grid)
        if forced_marker is not None:
            split = fit_marker_split(
                histograms[forced_marker], self.grid, forced_marker, self.min_gain, -np.inf
            )
            return _rank_splits({forced_marker: split} if split else {})

        splits = {}
        for marker, counts in enumerate(histograms):
            is_used = marker in used_markers
            references = () if is_used else self.reference_valleys.get(marker, ())
            min_shoulder_gain = SHOULDER_GAIN_FACTOR * self.min_gain if references else np.inf
            split = fit_marker_split(counts, self.grid, marker, self.min_gain, min_shoulder_gain)
            if not split:
                continue
            low_mean, high_mean = split.mixture.means
            spans_reference = any(low_mean < position < high_mean for position in references)
            has_shoulder = split.mixture.aic_gain >= min_shoulder_gain and spans_reference
            # The cells beside an ancestor's threshold on this marker are a remnant, not a new population.
            has_valley = split.is_bimodal and (not is_used or split.valley_depth > DEEP_VALLEY_DEPTH)
            if (
                (has_shoulder or has_valley)
                and not self._is_overcompensation(marker, split)
                and not self._is_staining_shift(rows, marker, split)
            ):
                splits[marker] = split
        return _rank_splits(splits)

    def _is_overcompensation(self, marker: int, split: MarkerSplit) -> bool:
        """Return whether `split` only separates a few over-compensated cells below zero from the negative cells."""
        upper_mean = split.mixture.means[1]
        standard_deviation = split.mixture.variance**0.5
        if (
            split.threshold >= 0
            or split.mixture.weights[0] > MIN_MAJOR_NODE_FRACTION
            or abs(upper_mean) > 2 * standard_deviation
        ):
            return False
        positive_fraction = np.mean(self.cells[:, marker] > upper_mean + 4 * standard_deviation)
        return bool(positive_fraction > 0.01)

    def _is_staining_shift(self, rows: IndexArray, marker: int, split: MarkerSplit) -> bool:
        """Return whether `split` of the node at `rows` separates samples rather than populations."""
        if self.samples is None:
            return False
        return is_staining_shift(
            split, self.cells[:, marker][rows], self.samples[rows], self.grid.width[marker]
        )


def _rank_splits(splits: Mapping[int, MarkerSplit]) -> Iterator[Split]:
    """Yield `splits`, which are keyed by marker, in descending order of `split_score`."""
    for marker in sorted(splits, key=lambda marker: -splits[marker].split_score):
        yield Split(marker, splits[marker].threshold, splits[marker].mixture)
