"""Pure clusters: the points around each mode of the embedding's density.

`coordinates` has shape (points, 2). A pixel index is a flat index into a (`GRID_SIZE`, `GRID_SIZE`) image.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from halx.numerics.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from halx.numerics.kernels import compile_kernel

GRID_SIZE = 384
BANDWIDTH_RATIO = 1.5  # between successive candidate bandwidths, from one pixel upwards
BANDWIDTH_COUNT = 11
MIN_PURITY = 0.99
MAX_SADDLE_RATIO = 0.95  # a mode is spurious if its saddle exceeds this fraction of its peak density


def compute_pixel_size(coordinates: NDArray) -> float:
    """Return the side of a pixel, in the units of `coordinates`, at which all points fit inside the border."""
    return max(float(np.ptp(coordinates, axis=0).max()), 1e-12) / (GRID_SIZE - 3)


def compute_pixel_indices(coordinates: NDArray) -> Int64Array:
    """Return the pixel index of each of `coordinates`. The image's one-pixel border stays empty."""
    positions = (coordinates - coordinates.min(axis=0)) / compute_pixel_size(coordinates) + 1.5
    rows, columns = positions.astype(np.int64).T
    return rows * GRID_SIZE + columns


def count_points_per_pixel(pixel_indices: Int64Array) -> Float32Array:
    """Return the image of the number of occurrences of each pixel in `pixel_indices`."""
    counts = np.bincount(pixel_indices, minlength=GRID_SIZE * GRID_SIZE)
    return counts.reshape(GRID_SIZE, GRID_SIZE).astype(np.float32)


def smooth_counts(counts: Float32Array, bandwidth: float) -> Float32Array:
    """Convolve the image `counts` with a Gaussian of `bandwidth` pixels, as one matrix product per axis."""
    z_scores = np.arange(-GRID_SIZE + 1, GRID_SIZE) / bandwidth
    weights = np.where(abs(z_scores) <= 3.5, np.exp(-0.5 * z_scores**2), 0)
    kernel_matrix = sliding_window_view(weights / weights.sum(), GRID_SIZE)[::-1].astype(np.float32)
    return kernel_matrix @ counts @ kernel_matrix


def select_bandwidth(pixel_indices: Int64Array) -> float:
    """Return the bandwidth, in pixels, that maximises the likelihood of a held-out fifth of `pixel_indices`."""
    test_pixels = pixel_indices[::5]
    training_counts = count_points_per_pixel(np.delete(pixel_indices, np.s_[::5]))
    log_likelihoods: list[float] = []
    for bandwidth in BANDWIDTH_RATIO ** np.arange(BANDWIDTH_COUNT):
        test_densities = smooth_counts(training_counts, bandwidth).ravel()[test_pixels]
        # Add one point's uniform density, so that an isolated point cannot force a wide kernel.
        log_likelihoods.append(np.log(test_densities + 1 / GRID_SIZE**2).mean())
        if len(log_likelihoods) >= 3 and log_likelihoods[-1] < log_likelihoods[-2]:
            break
    best_index = int(np.argmax(log_likelihoods))
    if best_index in (0, len(log_likelihoods) - 1):
        return BANDWIDTH_RATIO**best_index
    left, peak, right = log_likelihoods[best_index - 1 : best_index + 2]
    parabola_vertex = best_index + 0.5 * (left - right) / (left - 2 * peak + right)
    return float(BANDWIDTH_RATIO**parabola_vertex)


def compute_density_map(coordinates: NDArray) -> tuple[Float32Array, tuple[float, float, float, float]]:
    """Return the smoothed points per pixel of `coordinates`, and the image's (left, right, bottom, top) extent.

    The first coordinate indexes the image's rows.
    """
    pixel_indices = compute_pixel_indices(coordinates)
    pixel_size = compute_pixel_size(coordinates)
    density = smooth_counts(count_points_per_pixel(pixel_indices), select_bandwidth(pixel_indices))
    left, bottom = (coordinates.min(axis=0) - 1.5 * pixel_size).tolist()
    side_length = GRID_SIZE * pixel_size
    return density, (left, left + side_length, bottom, bottom + side_length)


@compile_kernel()
def _find_root(parents: Int64Array, pixel: int) -> int:
    """Return the root of `pixel` in the union-find forest `parents`, with path halving."""
    while parents[pixel] != pixel:
        parents[pixel] = parents[parents[pixel]]
        pixel = parents[pixel]
    return pixel


@compile_kernel()
def _compute_watershed(
    density: Float32Array,
    counts: Float32Array,
    descending_pixels: Int64Array,
    max_saddle_ratio: float,
    min_cells: int,
) -> Int64Array:
    """Return each pixel's mode by steepest ascent of the flat `density`; −1 outside `descending_pixels`.

    In order of descending density, two modes first touch at their saddle. The lower joins the higher if the saddle
    exceeds `max_saddle_ratio` of its peak, or if it has fewer than `min_cells` of `counts`.
    """
    parents = np.full(len(density), -1)
    mode_sizes = np.zeros(len(density))
    offsets = (-GRID_SIZE - 1, -GRID_SIZE, -GRID_SIZE + 1, -1, 1, GRID_SIZE - 1, GRID_SIZE, GRID_SIZE + 1)
    for pixel in descending_pixels:
        parent = pixel
        for offset in offsets:
            neighbour = pixel + offset
            if parents[neighbour] >= 0 and (parent == pixel or density[neighbour] > density[parent]):
                parent = neighbour
        parents[pixel] = parent
        mode_sizes[_find_root(parents, pixel)] += counts[pixel]
        for offset in offsets:
            if parents[pixel + offset] >= 0:
                higher_mode = _find_root(parents, pixel)
                lower_mode = _find_root(parents, pixel + offset)
                if density[lower_mode] > density[higher_mode]:
                    higher_mode, lower_mode = lower_mode, higher_mode
                if higher_mode != lower_mode and (
                    density[pixel] > max_saddle_ratio * density[lower_mode]
                    or mode_sizes[lower_mode] < min_cells
                ):
                    parents[lower_mode] = higher_mode
                    mode_sizes[higher_mode] += mode_sizes[lower_mode]
    for pixel in descending_pixels:
        parents[pixel] = _find_root(parents, pixel)
    return parents


@compile_kernel()
def _compute_purity(
    pixel_modes: Int64Array, counts: Float32Array, pixel_indices: Int64Array, radius: int
) -> Float64Array:
    """Return, for each of `pixel_indices`, the fraction of the points within `radius` pixels that have its mode."""
    purity = np.empty(len(pixel_indices))
    for point, centre_pixel in enumerate(pixel_indices):
        centre_row, centre_column = divmod(centre_pixel, GRID_SIZE)
        matching_count = total_count = 0.0
        for row in range(max(centre_row - radius, 0), min(centre_row + radius + 1, GRID_SIZE)):
            for column in range(max(centre_column - radius, 0), min(centre_column + radius + 1, GRID_SIZE)):
                pixel = row * GRID_SIZE + column
                total_count += counts[pixel]
                matching_count += counts[pixel] * (pixel_modes[pixel] == pixel_modes[centre_pixel])
        purity[point] = matching_count / total_count
    return purity


def find_pure_clusters(coordinates: NDArray, min_cells: int) -> Int32Array:
    """Return the pure cluster of each of `coordinates`, numbered from 0; −1 where the neighbourhood is mixed.

    A cluster has at least `min_cells` pure points. If no mode has that many, every point is in cluster 0.
    """
    pixel_indices = compute_pixel_indices(coordinates)
    counts = count_points_per_pixel(pixel_indices)
    bandwidth = select_bandwidth(pixel_indices)
    density = np.pad(smooth_counts(counts, bandwidth)[1:-1, 1:-1], 1).ravel()
    support_pixels = np.flatnonzero(density >= density[pixel_indices].min() / 2)
    descending_pixels = support_pixels[np.argsort(-density[support_pixels], kind="stable")]
    pixel_modes = _compute_watershed(
        density, counts.ravel(), descending_pixels, MAX_SADDLE_RATIO, min_cells // 2
    )

    point_modes = pixel_modes[pixel_indices]
    is_pure = _compute_purity(pixel_modes, counts.ravel(), pixel_indices, round(bandwidth)) >= MIN_PURITY
    is_cluster_mode = np.bincount(point_modes[is_pure], minlength=GRID_SIZE * GRID_SIZE) >= min_cells
    if not is_cluster_mode.any():
        return np.zeros(len(pixel_indices), dtype=np.int32)
    cluster_labels = np.cumsum(is_cluster_mode)[point_modes] - 1
    return np.where(is_pure & is_cluster_mode[point_modes], cluster_labels, -1).astype(np.int32)
