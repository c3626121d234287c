"""Sequential minimal optimisation on one working set, whose kernel rows fit in the cache.

Each step moves weight between two rows, chosen by second-order gain as in LIBSVM (Fan, Chen and
Lin 2005): i has the largest residual among the rows that can rise, and j is the row that can fall
with the largest (r_i - r_j) / sqrt(K_ii + K_jj - 2 K_ij). `state.py` defines the symbols.
"""

from typing import Any, NamedTuple

import numpy as np

from marginsift.compilation import compiled, inlined
from marginsift.engine import kernel, momentum, simd
from marginsift.engine.kernel import RBF, Form, aligned
from marginsift.engine.momentum import HIGH, K_MOMENTUM, K_MOVE, LOW, MOMENTUM, VALUE
from marginsift.engine.simd import fma, load, store, width
from marginsift.engine.state import COEFFICIENT, LOWER, RESIDUAL, SQUARED_ERROR, UPPER
from marginsift.engine.sums import rounding_error

_FLATTEST = 1e-12  # stands in for a curvature that is zero or, with the sigmoid kernel, negative
_ROWS_PER_STEP_OF_A_BURST, _SHORTEST_BURST = 6, 48


class Block(NamedTuple):
    """The kernel matrix of a working set. A row is computed when first needed, and then kept."""

    tiles: np.ndarray
    n_features: int
    extent: float
    half_diagonal: np.ndarray
    matrix: np.ndarray
    stored_at: np.ndarray
    """Where each row starts in `matrix`, or -1. The last entry is where the next one will."""


def block_of_points(form: Form, points: np.ndarray, index: np.ndarray, precision: np.ndarray) -> Block:
    """The block of `points[index]`."""
    return Block(*describe_block(form, kernel.pack(points, index, precision), points.shape[1], len(index)))


def block_of_matrix(matrix: np.ndarray) -> Block:
    """The block with these kernel values, in float64."""
    spare = -len(matrix) % simd.lane_count(np.float64)
    padded = np.pad(np.asarray(matrix, np.float64, order="C"), ((0, 0), (0, spare)))
    half_diagonal = np.pad(padded.diagonal() / 2, (0, spare))
    stored_at = np.arange(len(matrix) + 1) * padded.shape[1]
    return Block(np.empty(0), 0, 0.0, half_diagonal, padded.ravel(), stored_at)


@compiled
def describe_block(form: Form, tiles: np.ndarray, n_features: int, n_rows: int) -> tuple[Any, ...]:
    lanes, size = width(tiles), len(tiles) // n_features
    half_diagonal, stored_at = aligned(size, tiles), np.empty(n_rows + 1, np.int64)
    extent = simd.filled(tiles, 0.0)
    for start in range(0, size, lanes):
        squares = simd.filled(tiles, 0.0)
        for at in range(start * n_features, (start + lanes) * n_features, lanes):
            values = load(tiles, at)
            extent = simd.maximum(values * values, extent)
            if form[0] != RBF:
                squares = fma(values, values, squares)
        store(half_diagonal, start, squares)
    kernel.finish(form, half_diagonal, 0, size)
    for k in range(size):
        half_diagonal[k] /= 2
    for k in range(n_rows):
        stored_at[k] = -1
    stored_at[n_rows] = 0
    farthest = np.sqrt(np.float64(simd.largest(extent)))
    return tiles, n_features, farthest, half_diagonal, aligned(n_rows * size, tiles), stored_at


@inlined
def _add_row(
    form: Form, n_features: int, tiles: np.ndarray, row: int, matrix: np.ndarray, stored_at: np.ndarray
) -> None:
    size, at = len(tiles) // n_features, stored_at[-1]
    stored_at[row], stored_at[-1] = at, at + size
    place = kernel.place(row, n_features, tiles)
    lanes = width(tiles)
    for start in range(0, size, 2 * lanes):
        other = min(start + lanes, size - lanes)
        first, second = kernel.compare_two(form[0], n_features, tiles, start, other, place)
        store(matrix, at + start, first)
        store(matrix, at + other, second)
    kernel.finish(form, matrix, at, at + size)


@inlined
def _take_steps(
    form: Form,
    n_features: int,
    tiles: np.ndarray,
    half_diagonal: np.ndarray,
    matrix: np.ndarray,
    stored_at: np.ndarray,
    work: np.ndarray,
    residual: np.ndarray,
    rise_bar: np.ndarray,
    fall_bar: np.ndarray,
    goal: float,
    allowed: int,
) -> int:
    """Take steps until the gap is below `goal` or `allowed` are done, and count them."""
    lanes, size, last_row = width(matrix), len(residual), len(stored_at) - 2
    steps = row_i = row_j = 0
    step = 0.0
    nowhere, worst = simd.filled(matrix, 0.0), simd.filled(matrix, -np.inf)
    while True:
        best, found_at = worst, nowhere
        for at in range(0, size, lanes):  # the last step's update and this step's search in one pass
            values = load(residual, at)
            if steps:
                values = fma(load(matrix, row_j + at) - load(matrix, row_i + at), step, values)
                store(residual, at, values)
            best, found_at = simd.keep_best(best, found_at, values + load(rise_bar, at), at)
        if steps == allowed:
            return steps
        i = min(simd.position_of_best(best, found_at), last_row)
        if stored_at[i] < 0:
            _add_row(form, n_features, tiles, i, matrix, stored_at)
        row_i, top, half_i = stored_at[i], residual[i] + rise_bar[i], half_diagonal[i]

        best, found_at, widest = worst, nowhere, worst
        for at in range(0, size, lanes):
            slope = top - (load(residual, at) + load(fall_bar, at))
            curvature = simd.maximum(load(half_diagonal, at) + half_i - load(matrix, row_i + at), _FLATTEST)
            best, found_at = simd.keep_best(best, found_at, slope * simd.rough_inverse_root(curvature), at)
            widest = simd.maximum(slope, widest)
        if not simd.bits_at_least(widest, goal):
            return steps
        j = min(simd.position_of_best(best, found_at), last_row)
        if stored_at[j] < 0:
            _add_row(form, n_features, tiles, j, matrix, stored_at)
        row_j = stored_at[j]

        room_i, room_j = work[HIGH, i] - work[VALUE, i], work[VALUE, j] - work[LOW, j]
        half_curvature = max(np.float64(half_i) + half_diagonal[j] - matrix[row_i + j], _FLATTEST)
        step = min((np.float64(top) - residual[j]) / (2 * half_curvature), room_i, room_j)
        work[VALUE, i] = work[HIGH, i] if step >= room_i else work[VALUE, i] + step
        work[VALUE, j] = work[LOW, j] if step >= room_j else work[VALUE, j] - step
        rise_bar[i], fall_bar[i] = -np.inf if step >= room_i else 0.0, 0.0
        rise_bar[j], fall_bar[j] = 0.0, np.inf if step >= room_j else 0.0
        steps += 1


@compiled
def optimise(
    form: Form,
    tiles: np.ndarray,
    n_features: int,
    extent: float,
    half_diagonal: np.ndarray,
    matrix: np.ndarray,
    stored_at: np.ndarray,
    state: np.ndarray,
    bias: float,
    goal: float,
    max_steps: int,
) -> tuple[int, bool]:
    """Improve the coefficients in `state` until their gap is below `goal`, and update their residuals.

    The arguments between `form` and `state` are the fields of its `Block`.
    Returns the number of steps, and whether any coefficient has changed.
    """
    lanes, n_rows, size = width(matrix), state.shape[1], len(half_diagonal)

    residual, rise_bar, fall_bar = aligned(size, matrix), aligned(size, matrix), aligned(size, matrix)
    work = aligned(momentum.N_LINES * size, state).reshape(momentum.N_LINES, size)
    for k in range(size):
        residual[k] = work[VALUE, k] = work[LOW, k] = work[HIGH, k] = 0.0
        work[MOMENTUM, k] = work[K_MOMENTUM, k] = 0.0
    for k in range(n_rows):
        work[VALUE, k], work[LOW, k], work[HIGH, k] = state[COEFFICIENT, k], state[LOWER, k], state[UPPER, k]
        residual[k] = state[RESIDUAL, k] - bias  # small near the optimum, where precision counts

    steps, burst = 0, max(n_rows // _ROWS_PER_STEP_OF_A_BURST, _SHORTEST_BURST)
    while steps < max_steps:
        # Rows that cannot rise or fall, and the padding, are barred by adding an infinity.
        for k in range(size):
            rise_bar[k] = 0.0 if work[VALUE, k] < work[HIGH, k] else -np.inf
            fall_bar[k] = 0.0 if work[VALUE, k] > work[LOW, k] else np.inf
        momentum.begin_burst(work, residual)
        allowed = min(burst, max_steps - steps)
        taken = _take_steps(
            form,
            n_features,
            tiles,
            half_diagonal,
            matrix,
            stored_at,
            work,
            residual,
            rise_bar,
            fall_bar,
            goal,
            allowed,
        )
        steps += taken
        if taken < burst:
            break
        momentum.extrapolate(work, residual, rise_bar, fall_bar, matrix, stored_at, burst // 4)

    # The running residuals have gathered rounding from every step; the net changes have not.
    squares = 0.0
    for k in range(size):
        work[K_MOVE, k] = 0.0
    for k in range(n_rows):
        moved = work[VALUE, k] - state[COEFFICIENT, k]
        if moved:
            squares += moved * moved
            for at in range(0, size, lanes):
                simd.accumulate(work, K_MOVE * size + at, load(matrix, stored_at[k] + at), moved)
    variance = rounding_error(matrix, extent, 0.0, squares) ** 2
    for k in range(n_rows):
        state[COEFFICIENT, k] = work[VALUE, k]
        state[RESIDUAL, k] -= work[K_MOVE, k]
        state[SQUARED_ERROR, k] += variance
    return steps, squares > 0
