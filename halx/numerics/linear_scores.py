"""Kernels that score many cells against many linear functions: the argmax, the top k, or the sum of squares.

They replace a BLAS matrix product, whose rounding can depend on the block shape and the thread count. Here each
cell occupies one lane of a full tile and is summed in marker order, so its result depends only on its values.

A tile is a flat, row-major (markers, `TILE_SIZE`) array. `weights` (functions, markers) and `bias` (functions,)
come from `pad_linear_functions`.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from halx.numerics.arrays import Float32Array, Int32Array
from halx.numerics.kernels import compile_kernel
from halx.numerics.threads import map_blocks

TILE_SIZE = 128
BLOCK_ROWS = 64 * TILE_SIZE


def pad_linear_functions(weights: NDArray, bias: NDArray) -> tuple[Float32Array, Float32Array]:
    """Pad `weights` (functions, markers) and `bias` to multiples of 4. An added function scores −infinity."""
    function_count, marker_count = weights.shape
    padded_shape = (function_count + -function_count % 4, marker_count + -marker_count % 4)
    padded_weights = np.zeros(padded_shape, np.float32)
    padded_weights[:function_count, :marker_count] = weights
    padded_bias = np.full(len(padded_weights), -np.inf, np.float32)
    padded_bias[:function_count] = bias
    return padded_weights, padded_bias


def build_nearest_point_functions(points: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return padded weights and bias whose argmax at a cell is the nearest of `points` (points, markers)."""
    return pad_linear_functions(points, -0.5 * np.einsum("ij,ij->i", points, points))


def compute_argmax(cells: Float32Array, weights: Float32Array, bias: Float32Array) -> Int32Array:
    """Return the index of the highest function of `weights` and `bias` at each of `cells` (cells, markers)."""
    indices = np.empty(len(cells), dtype=np.int32)
    map_blocks(lambda block: fill_argmax(cells[block], weights, bias, indices[block]), len(cells), BLOCK_ROWS)
    return indices


@intrinsic
def _count_trailing_zeros(typing_context: Any, mask_type: Any) -> Any:
    """In a kernel, return the index of the lowest set bit of a uint64, in one instruction."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Emit the LLVM instruction that counts the trailing zero bits of `arguments[0]`."""
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), generate_code


@compile_kernel(inline="always")
def _get_offset(row: int, lane: int) -> np.uint64:
    """Return the flat index of (`row`, `lane`) in a tile. Unsigned, it needs no check for a negative index."""
    return np.uint64(row * TILE_SIZE + lane)


@compile_kernel(nogil=True)
def _load_tile(cells: Float32Array, start: int, tile: Float32Array) -> int:
    """Transpose up to `TILE_SIZE` rows of `cells`, from `start`, into `tile`. Return the number of rows."""
    lane_count = min(TILE_SIZE, len(cells) - start)
    for lane in range(lane_count):
        for marker in range(cells.shape[1]):
            tile[_get_offset(marker, lane)] = cells[np.uint64(start + lane), marker]
    return lane_count


@compile_kernel(inline="always")
def _load_four_weights(
    weights: Float32Array, function: int, first_marker: int
) -> tuple[float, float, float, float]:
    """Return `weights[function, first_marker : first_marker + 4]` as scalars."""
    row = np.uint64(function)
    column = np.uint64(first_marker)
    return (
        weights[row, column],
        weights[row, column + np.uint64(1)],
        weights[row, column + np.uint64(2)],
        weights[row, column + np.uint64(3)],
    )


@compile_kernel(nogil=True, fastmath={"contract"})
def _score_four_functions(
    weights: Float32Array,
    bias: Float32Array,
    first_function: int,
    tile: Float32Array,
    scores: Float32Array,
    marker_count: int,
) -> None:
    """Fill the 4-row tile `scores` with four functions from `first_function`, over `marker_count` markers."""
    for row in range(4):
        intercept = bias[np.uint64(first_function + row)]
        for lane in range(TILE_SIZE):
            scores[_get_offset(row, lane)] = intercept
    # Four functions (a to d) by four markers (0 to 3) at a time keep 16 weights in registers.
    for marker in range(0, marker_count, 4):
        a0, a1, a2, a3 = _load_four_weights(weights, first_function, marker)
        b0, b1, b2, b3 = _load_four_weights(weights, first_function + 1, marker)
        c0, c1, c2, c3 = _load_four_weights(weights, first_function + 2, marker)
        d0, d1, d2, d3 = _load_four_weights(weights, first_function + 3, marker)
        for lane in range(TILE_SIZE):
            x0 = tile[_get_offset(marker, lane)]
            x1 = tile[_get_offset(marker + 1, lane)]
            x2 = tile[_get_offset(marker + 2, lane)]
            x3 = tile[_get_offset(marker + 3, lane)]
            scores[_get_offset(0, lane)] = (
                scores[_get_offset(0, lane)] + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
            )
            scores[_get_offset(1, lane)] = (
                scores[_get_offset(1, lane)] + b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3
            )
            scores[_get_offset(2, lane)] = (
                scores[_get_offset(2, lane)] + c0 * x0 + c1 * x1 + c2 * x2 + c3 * x3
            )
            scores[_get_offset(3, lane)] = (
                scores[_get_offset(3, lane)] + d0 * x0 + d1 * x1 + d2 * x2 + d3 * x3
            )


@compile_kernel(nogil=True)
def fill_argmax(cells: Float32Array, weights: Float32Array, bias: Float32Array, indices: Int32Array) -> None:
    """Fill `indices` (cells,) with the index of the highest function at each of `cells` (cells, markers)."""
    tile = np.zeros(weights.shape[1] * TILE_SIZE, dtype=np.float32)
    scores = np.empty(4 * TILE_SIZE, dtype=np.float32)
    best_scores = np.empty(TILE_SIZE, dtype=np.float32)
    best_indices = np.empty(TILE_SIZE, dtype=np.int32)
    for start in range(0, len(cells), TILE_SIZE):
        lane_count = _load_tile(cells, start, tile)
        for lane in range(TILE_SIZE):
            best_scores[lane] = -np.inf
            best_indices[lane] = 0
        for first_function in range(0, len(weights), 4):
            _score_four_functions(weights, bias, first_function, tile, scores, weights.shape[1])
            for lane in range(TILE_SIZE):
                best_score = best_scores[lane]
                best_index = best_indices[lane]
                for row in range(4):
                    score = scores[_get_offset(row, lane)]
                    best_index = np.int32(first_function + row) if score > best_score else best_index
                    best_score = max(best_score, score)
                best_scores[lane] = best_score
                best_indices[lane] = best_index
        for lane in range(lane_count):
            indices[start + lane] = best_indices[lane]


@compile_kernel(nogil=True)
def fill_top_k(
    cells: Float32Array,
    weights: Float32Array,
    bias: Float32Array,
    top_indices: Int32Array,
    top_scores: Float32Array,
) -> None:
    """Fill `top_indices` and `top_scores` (cells, k) with each cell's k highest functions, in descending order.

    `top_scores` must be initialised to −infinity.
    """
    tile = np.zeros(weights.shape[1] * TILE_SIZE, dtype=np.float32)
    scores = np.empty(4 * TILE_SIZE, dtype=np.float32)
    thresholds = np.empty(TILE_SIZE, dtype=np.float32)  # each lane's k-th best score so far
    last_rank = top_scores.shape[1] - 1
    for start in range(0, len(cells), TILE_SIZE):
        lane_count = _load_tile(cells, start, tile)
        for lane in range(TILE_SIZE):
            thresholds[lane] = -np.inf if lane < lane_count else np.inf
        for first_function in range(0, len(weights), 4):
            _score_four_functions(weights, bias, first_function, tile, scores, weights.shape[1])
            for row in range(4):
                for first_lane in range(0, TILE_SIZE, 64):
                    # One bit per lane above its threshold: this loop vectorises, and few bits are ever set.
                    mask = np.uint64(0)
                    for bit in range(64):
                        threshold = thresholds[_get_offset(0, first_lane + bit)]
                        is_above = scores[_get_offset(row, first_lane + bit)] > threshold
                        mask |= np.uint64(is_above) << np.uint64(bit)
                    while mask:
                        lane = first_lane + _count_trailing_zeros(mask)  # type: ignore[call-arg]
                        mask &= mask - np.uint64(1)
                        score = scores[_get_offset(row, lane)]
                        cell_scores = top_scores[start + lane]
                        cell_indices = top_indices[start + lane]
                        rank = last_rank
                        while rank > 0 and cell_scores[rank - 1] < score:
                            cell_scores[rank] = cell_scores[rank - 1]
                            cell_indices[rank] = cell_indices[rank - 1]
                            rank -= 1
                        cell_scores[rank] = score
                        cell_indices[rank] = first_function + row
                        thresholds[lane] = cell_scores[last_rank]


@compile_kernel(nogil=True)
def pack_tiles(cells: Float32Array) -> Float32Array:
    """Return `cells` (cells, markers) as one zero-padded tile per row, for repeated calls of `fill_scores`."""
    tile_count = -(-len(cells) // TILE_SIZE)
    padded_marker_count = -(-cells.shape[1] // 4) * 4
    tiles = np.zeros((tile_count, padded_marker_count * TILE_SIZE), dtype=np.float32)
    for tile_index in range(len(tiles)):
        _load_tile(cells, tile_index * TILE_SIZE, tiles[tile_index])
    return tiles


@compile_kernel(nogil=True)
def fill_scores(tiles: Float32Array, weights: Float32Array, bias: Float32Array, output: Float32Array) -> None:
    """Fill `output` (functions, tiles × `TILE_SIZE`) with every function's score at every cell of `tiles`."""
    scores = np.empty(4 * TILE_SIZE, dtype=np.float32)
    for tile_index in range(len(tiles)):
        for first_function in range(0, len(weights), 4):
            _score_four_functions(weights, bias, first_function, tiles[tile_index], scores, weights.shape[1])
            for row in range(4):
                output_row = output[first_function + row]
                for lane in range(TILE_SIZE):
                    output_row[_get_offset(tile_index, lane)] = scores[_get_offset(row, lane)]


def compute_squared_mahalanobis(
    cells: Float32Array, centres: Float32Array, whitening: Float32Array
) -> Float32Array:
    """Return the squared norm of `(cell - centre) @ whitening`, with shape (centres, cells).

    `cells` is (cells, markers) and `centres` is (centres, markers). `whitening` is (centres, markers, markers),
    and upper triangular.
    """
    centre_count, marker_count = centres.shape
    padded_marker_count = marker_count + -marker_count % 4
    triangles = np.zeros((centre_count, padded_marker_count, padded_marker_count), np.float32)
    triangles[:, :marker_count, :marker_count] = whitening.transpose(0, 2, 1)
    biases = np.zeros(triangles.shape[:2], np.float32)
    biases[:, :marker_count] = -np.einsum("ij,ijk->ik", centres, whitening)
    return _sum_squared_scores(np.ascontiguousarray(cells), triangles, biases)


@compile_kernel(nogil=True, fastmath={"contract"})
def _sum_squared_scores(cells: Float32Array, triangles: Float32Array, biases: Float32Array) -> Float32Array:
    """Return the (centres, cells) squared norms of `triangle @ cell + bias`, for lower `triangles`."""
    marker_count = triangles.shape[1]
    tile_count = -(-len(cells) // TILE_SIZE)
    tile = np.zeros(marker_count * TILE_SIZE, dtype=np.float32)
    scores = np.empty(4 * TILE_SIZE, dtype=np.float32)
    sums = np.zeros((len(triangles), tile_count * TILE_SIZE), dtype=np.float32)
    for tile_index in range(tile_count):
        _load_tile(cells, tile_index * TILE_SIZE, tile)
        for centre in range(len(triangles)):
            centre_sums = sums[centre]
            weights = triangles[centre]
            bias = biases[centre]
            for first_function in range(0, marker_count, 4):
                _score_four_functions(weights, bias, first_function, tile, scores, first_function + 4)
                for lane in range(TILE_SIZE):
                    z0 = scores[_get_offset(0, lane)]
                    z1 = scores[_get_offset(1, lane)]
                    z2 = scores[_get_offset(2, lane)]
                    z3 = scores[_get_offset(3, lane)]
                    centre_sums[_get_offset(tile_index, lane)] += z0 * z0 + z1 * z1 + z2 * z2 + z3 * z3
    return sums[:, : len(cells)]
