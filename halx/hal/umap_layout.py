"""UMAP's layout of a neighbour graph (McInnes et al. 2018), with synchronous updates of all cells.

In each step, every cell is attracted to one neighbour, sampled by edge weight, and repelled by a few other cells.
Those are the cells at a random row offset, so a step is a few vectorised loops.
"""

import numpy as np

from halx.numerics.arrays import Float32Array, Int32Array, Int64Array, UInt32Array
from halx.numerics.kernels import compile_kernel

EDGE_SAMPLE_COUNT = 32  # for each cell; the steps cycle through the samples
STEPS_PER_EPOCH = 3
NEGATIVE_SAMPLE_COUNT = 4
REPULSION_STRENGTH = 1.5


def compute_edge_weights(distances: Float32Array) -> Float32Array:
    """Return UMAP's (cells, k − 1) memberships, from neighbour `distances` (cells, k) that include the cell itself.

    The nearest neighbour has weight 1, and the weights decay so that each row sums to log2(k).
    """
    excess_distances = np.ascontiguousarray((distances[:, 1:] - distances[:, 1:2]).T)
    excess_distances /= np.maximum(excess_distances[-1], 1e-12)
    decay_rates = np.ones(len(distances), dtype=np.float32)
    target_sum = np.float32(np.log2(distances.shape[1]))
    for _ in range(6):  # Newton's method on the logarithm of the sum, which is convex in the rate
        weights = np.exp(-excess_distances * decay_rates)
        weight_sums = weights.sum(axis=0)
        slopes = (weights * excess_distances).sum(axis=0) + np.float32(1e-3)
        decay_rates += np.log(weight_sums / target_sum) * weight_sums / slopes
        decay_rates = decay_rates.clip(0, 50)
    return np.ascontiguousarray(weights.T)


@compile_kernel(nogil=True)
def _sample_edges(
    neighbours: Int32Array, weights: Float32Array, offsets: Float32Array
) -> tuple[UInt32Array, Float32Array]:
    """Sample each cell's incoming and outgoing edges systematically by `weights`, from `offsets` in [0, 1).

    Return the (cells, `EDGE_SAMPLE_COUNT`) sampled neighbours, and each cell's weighted degree.
    """
    cell_count, neighbour_count = neighbours.shape
    degrees = np.zeros(cell_count, dtype=np.float32)
    for cell in range(cell_count):
        for rank in range(neighbour_count):
            degrees[cell] += weights[cell, rank]
            degrees[neighbours[cell, rank]] += weights[cell, rank]
    samples = np.empty((cell_count, EDGE_SAMPLE_COUNT), dtype=np.uint32)
    cumulative_weights = offsets.copy()
    sample_counts = np.zeros(cell_count, dtype=np.int64)
    for cell in range(cell_count):
        for slot in range(EDGE_SAMPLE_COUNT):
            samples[cell, slot] = cell
    for cell in range(cell_count):
        for rank in range(neighbour_count):
            neighbour = np.int64(neighbours[cell, rank])
            for head, tail in ((cell, neighbour), (neighbour, cell)):
                cumulative_weights[head] += weights[cell, rank] * EDGE_SAMPLE_COUNT / degrees[head]
                while sample_counts[head] < min(int(cumulative_weights[head]), EDGE_SAMPLE_COUNT):
                    # A stride coprime to the sample count spreads an edge's samples over the cycle.
                    samples[head, (13 * sample_counts[head] + head) % EDGE_SAMPLE_COUNT] = tail
                    sample_counts[head] += 1
    return samples, degrees


@compile_kernel(nogil=True, error_model="numpy")
def _optimise_layout(
    x: Float32Array,
    y: Float32Array,
    edge_samples: UInt32Array,
    attractions: Float32Array,
    row_offsets: Int64Array,
    repulsions: Float32Array,
    learning_rates: Float32Array,
) -> None:
    """Run gradient descent on `x` and `y` in place. Each stores its coordinates twice, so an offset never wraps.

    `edge_samples` is (`EDGE_SAMPLE_COUNT`, cells) and `attractions` is (cells,). The other arrays are by step.
    """
    cell_count = len(attractions)
    unit = np.float32(1)
    softening = np.float32(0.01)
    new_x = np.empty(cell_count, dtype=np.float32)
    new_y = np.empty(cell_count, dtype=np.float32)
    for step in range(len(row_offsets)):
        neighbours = edge_samples[step % EDGE_SAMPLE_COUNT]
        learning_rate = learning_rates[step]
        for cell in range(cell_count):
            new_x[cell], new_y[cell] = x[neighbours[cell]], y[neighbours[cell]]
        for cell in range(cell_count):
            dx, dy = new_x[cell] - x[cell], new_y[cell] - y[cell]
            force = min(learning_rate * attractions[cell] / (unit + dx * dx + dy * dy), np.float32(0.7))
            new_x[cell], new_y[cell] = x[cell] + force * dx, y[cell] + force * dy
        strength = learning_rate * repulsions[step]
        for offset in row_offsets[step]:
            offset_x, offset_y = x[offset:], y[offset:]
            for cell in range(cell_count):
                dx, dy = x[cell] - offset_x[cell], y[cell] - offset_y[cell]
                squared_distance = dx * dx + dy * dy
                force = strength / ((softening + squared_distance) * (unit + squared_distance))
                new_x[cell] += force * dx
                new_y[cell] += force * dy
        copy_x, copy_y = x[cell_count:], y[cell_count:]
        for cell in range(cell_count):
            x[cell] = copy_x[cell] = new_x[cell]
            y[cell] = copy_y[cell] = new_y[cell]


def compute_umap_layout(
    neighbours: Int32Array,
    distances: Float32Array,
    initial_layout: Float32Array,
    epoch_count: int,
    rng: np.random.Generator,
) -> Float32Array:
    """Return (cells, 2) coordinates after `epoch_count` epochs from `initial_layout`, which has unit variance.

    `neighbours` and `distances` (cells, k) come from `find_nearest_neighbours`. The rows must be in random order.
    """
    cell_count = len(neighbours)
    step_count = epoch_count * STEPS_PER_EPOCH
    edge_samples, degrees = _sample_edges(
        np.ascontiguousarray(neighbours[:, 1:]),
        compute_edge_weights(distances),
        rng.random(cell_count, dtype=np.float32),
    )
    x, y = np.ascontiguousarray(np.tile(4 * initial_layout.T, 2), dtype=np.float32)
    progress = np.linspace(0, 1, step_count, endpoint=False, dtype=np.float32)
    attractions = 2 * degrees / degrees.mean()
    # Repulsion starts weak, so that a population split by the initial layout can rejoin.
    repulsions = REPULSION_STRENGTH * np.minimum(0.05 + 3 * progress, 1)
    row_offsets = rng.integers(1, cell_count, (step_count, NEGATIVE_SAMPLE_COUNT))
    _optimise_layout(
        x, y, np.ascontiguousarray(edge_samples.T), attractions, row_offsets, repulsions, 1 - progress
    )
    return np.column_stack([x[:cell_count], y[:cell_count]])
