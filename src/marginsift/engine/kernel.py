"""The kernel functions, evaluated on tiles of rows.

Rows become *points*: centred where the kernel allows it, and scaled so that gamma drops out.
A *tile* holds one point in each lane, feature by feature, so a vector instruction serves all its
points at once. The RBF kernel uses direct differences: |x|^2 + |z|^2 - 2xz cancels too badly for
float32, and is no faster where adding and multiplying have their own ports.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from marginsift.compilation import compiled, inlined
from marginsift.engine import simd
from marginsift.engine.simd import fma, load, store, width

NAMES = ("rbf", "linear", "poly", "sigmoid")
RBF, LINEAR, POLY, SIGMOID = range(4)
_LOG2_E = math.log2(math.e)

Form = tuple[int, int, float]
"""A kernel as compiled code sees it: its position in `NAMES`, the degree and the constant term."""


class Kernel(NamedTuple):
    """A kernel, with scikit-learn's names and parameters."""

    name: str
    gamma: float
    degree: int = 3
    coef0: float = 0.0

    @property
    def form(self) -> Form:
        return NAMES.index(self.name), int(self.degree), float(self.coef0)

    def origin(self, X: np.ndarray) -> np.ndarray:
        """A point amid the rows, if moving the origin there leaves the SVM as it is."""
        if self.name in ("poly", "sigmoid") or len(X) == 0:
            return np.zeros(X.shape[1])
        sample = np.sort(X[:: len(X) // 32 + 1], axis=0)
        return sample[len(sample) // 2]  # a median, since one wild row would drag a mean away

    def points(self, X: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """The rows of `X` as float64 points."""
        points = np.subtract(X, origin, dtype=np.float64, order="C")
        if self.name != "linear":
            points *= math.sqrt(self.gamma * (_LOG2_E if self.name == "rbf" else 1.0))
        return points


@inlined
def aligned(count: int, like: np.ndarray) -> np.ndarray:
    """An empty array that starts on a cache line, so that no register load straddles two."""
    spare = np.empty(count + 16, like.dtype)
    skip = (-np.int64(spare.ctypes.data) & 63) // spare.itemsize
    return spare[skip : skip + count]


@inlined
def fill_tile(points: np.ndarray, index: np.ndarray, start: int, tiles: np.ndarray, at: int) -> None:
    """Write the points `index[start:]` to the tile at position `at`. Spare lanes repeat the last."""
    lanes = width(tiles)
    for lane in range(lanes):
        row = np.uint64(index[min(start + lane, len(index) - 1)])
        for feature in range(points.shape[1]):
            tiles[np.uint64(at + feature * lanes + lane)] = points[row, feature]


@compiled
def pack(points: np.ndarray, index: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The points `index` as consecutive tiles of the float type of `like`."""
    lanes, n_features = width(like), points.shape[1]
    tiles = aligned((len(index) + lanes - 1) // lanes * lanes * n_features, like)
    for start in range(0, len(index), lanes):
        fill_tile(points, index, start, tiles, start * n_features)
    return tiles


@inlined
def place(position: int, n_features: int, tiles: np.ndarray) -> int:
    """Where in `tiles` the first feature of the point at `position` lies."""
    lane = position & (width(tiles) - 1)
    return (position - lane) * n_features + lane


@inlined
def add_square(sums: Any, features: Any, value: float) -> Any:
    difference = features - value
    return fma(difference, difference, sums)


@inlined
def compare_two(
    kind: int, n_features: int, tiles: np.ndarray, one: int, other: int, a: int
) -> tuple[Any, Any]:
    """Squared distances (RBF) or inner products of two tiles with the point at `a` of `tiles`.

    They hold the points from `one` and from `other` on. With one tile, its sum would wait for itself.
    """
    lanes = width(tiles)
    first = second = simd.filled(tiles, 0.0)
    for step in range(0, n_features * lanes, lanes):
        value = tiles[np.uint64(a + step)]
        x, y = load(tiles, one * n_features + step), load(tiles, other * n_features + step)
        if kind == RBF:
            first, second = add_square(first, x, value), add_square(second, y, value)
        else:
            first, second = fma(x, value, first), fma(y, value, second)
    return first, second


@inlined
def compare_four(
    kind: int,
    n_features: int,
    tile: np.ndarray,
    vectors: np.ndarray,
    places: tuple[int, int, int, int],
    out: np.ndarray,
    at: int,
) -> None:
    """As `compare_two`, for one tile and four points. It loads each feature of the tile only once."""
    lanes = width(tile)
    a = b = c = d = simd.filled(tile, 0.0)
    for feature in range(n_features):
        step = feature * lanes
        features = load(tile, step)
        w, x = vectors[np.uint64(places[0] + step)], vectors[np.uint64(places[1] + step)]
        y, z = vectors[np.uint64(places[2] + step)], vectors[np.uint64(places[3] + step)]
        if kind == RBF:
            a, b = add_square(a, features, w), add_square(b, features, x)
            c, d = add_square(c, features, y), add_square(d, features, z)
        else:
            a, b, c, d = fma(features, w, a), fma(features, x, b), fma(features, y, c), fma(features, z, d)
    store(out, at, a)
    store(out, at + lanes, b)
    store(out, at + 2 * lanes, c)
    store(out, at + 3 * lanes, d)


@inlined
def finish(form: Form, values: np.ndarray, start: int, stop: int) -> None:
    """Turn the results of a comparison into kernel values, in place."""
    kind, degree, coef0 = form
    lanes = width(values)
    if kind == RBF:
        for at in range(start, stop, lanes):
            store(values, at, simd.half_power(load(values, at)))
    elif kind == POLY:
        for at in range(start, stop, lanes):
            base, power = load(values, at) + coef0, simd.filled(values, 1.0)
            for _ in range(degree):
                power = power * base
            store(values, at, power)
    elif kind == SIGMOID:
        for at in range(start, stop, lanes):
            x = load(values, at) + coef0
            decay = simd.half_power(simd.maximum(x, 0.0 - x) * (2 * _LOG2_E))
            store(values, at, simd.where_above(x, 0.0, 1.0 - decay, decay - 1.0) / (1.0 + decay))
