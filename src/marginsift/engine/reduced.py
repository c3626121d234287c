"""The RBF SVM on a given basis, solved in the primal (Keerthi, Chapelle and DeCoste 2006).

Each basis vector belongs to a class, and a pair of classes uses the vectors of its two, as in LIBSVM.
With k(x) their kernel values followed by a 1, R their kernel matrix and y = +-1, a pair's t minimises

    t'Rt / 2 + sum over rows of  C loss(y t'k(x)).

The loss is the hinge with its corner rounded: 0 above HIGH, linear below LOW, a parabola between. While no
row changes its *zone* the objective is a quadratic, whose minimum solves (R + H) t = q. H and q are sums
over the rows, and each Newton step updates them for just the rows that changed zone.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky

from marginsift.engine.kernel import Kernel
from marginsift.engine.machine import Machine, pairs_of_classes
from marginsift.parallel import map_threads

LOW, HIGH = 0.75, 1.25
_WIDTH = HIGH - LOW
_VALUES_AT_ONCE, _MARGINS_AT_ONCE = 1 << 19, 1 << 16
_MOST_STEPS = 60
_RIDGE, _RIDGE_OF_SUMS = 1e-6, 1e-14
_LEAST_EXPONENT = -50.0


class Rows(NamedTuple):
    """Rows of each class as points, for which gamma is 1, and each row's C."""

    points: list[np.ndarray]
    costs: list[np.ndarray]


def kernel_values(points: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """exp(-|point - vector|^2) for each point and vector, and then a column of ones."""
    left = np.column_stack([points, np.square(points).sum(axis=1), np.ones(len(points))])
    right = np.column_stack([2 * basis, -np.ones(len(basis)), -np.square(basis).sum(axis=1)])
    exponents = left @ np.vstack([right, np.zeros(right.shape[1])]).T
    return np.exp(exponents.clip(_LEAST_EXPONENT, 0, out=exponents), out=exponents)


def slopes(margins: np.ndarray) -> np.ndarray:
    """How fast the loss falls as each margin grows."""
    return ((HIGH - margins) / _WIDTH).clip(0, 1)


def lower_factor(matrix: np.ndarray) -> np.ndarray:
    """Cholesky's factor. If rounding has made the matrix indefinite, its diagonal is raised in place."""
    for power in range(-14, 0, 2):
        with suppress(LinAlgError):
            return cholesky(matrix.T, lower=True, check_finite=False)
        matrix.flat[:: len(matrix) + 1] += 10.0**power * np.abs(matrix).max() * len(matrix)
    return cholesky(matrix, lower=True)


class Reduced:
    """All pairs of classes on one basis.

    Parameters
    ----------
    basis : ndarray of shape (n_vectors, n_features)
        Points, class by class.
    owners : ndarray of shape (n_vectors,)
        Their sorted classes.
    tick : callable
        Called between pieces of work.

    Attributes
    ----------
    weights : list of ndarray
        Each pair's t.
    margins : list of ndarray
        For each class, those of its rows against the other classes.
    """

    def __init__(
        self, rows: Rows, basis: np.ndarray, owners: np.ndarray, threads: int, tick: Callable[[], None]
    ) -> None:
        self.rows, self.threads, self.tick = rows, threads, tick
        self.n_classes = len(rows.points)
        self.pairs = pairs_of_classes(self.n_classes)
        self.signs = np.where(np.arange(self.n_classes - 1) < np.arange(self.n_classes)[:, None], -1.0, 1.0)
        self._place(basis, owners)
        self.weights = [np.zeros(len(columns)) for columns in self.columns]
        self.curvatures = [np.zeros((len(columns), len(columns))) for columns in self.columns]
        self.pulls = [np.zeros(len(columns)) for columns in self.columns]
        self._zones = [np.zeros((len(points), self.n_classes - 1), np.int8) for points in rows.points]
        self.margins = [np.broadcast_to(0.0, zones.shape) for zones in self._zones]

    def start_from(self, weights: list[np.ndarray]) -> None:
        self.weights, self.margins = weights, self._margins_of(weights)

    def start_like(self, margins: list[np.ndarray]) -> None:
        """Start from the minimum for the zones of these margins."""
        self.sum_up(margins)
        self.start_from(self._minima())

    def keep(self, vectors: np.ndarray) -> None:
        """Drop the other vectors. The weights must then be started anew."""
        is_kept = np.isin(np.arange(len(self.basis) + 1), [*vectors, len(self.basis)])
        for pair, columns in enumerate(self.columns):
            own = np.flatnonzero(is_kept[columns])
            self.curvatures[pair], self.pulls[pair] = (
                self.curvatures[pair][np.ix_(own, own)],
                self.pulls[pair][own],
            )
        self._place(self.basis[is_kept[:-1]], self.owners[is_kept[:-1]])

    def solve(self, tol: float) -> float:
        """Take Newton steps until one lowers the objective by less than the share `tol`. Returns that."""
        objective = self.objective()
        for _ in range(_MOST_STEPS):
            self.sum_up(self.margins)
            directions = [new - old for new, old in zip(self._minima(), self.weights, strict=True)]
            changes = self._margins_of(directions)
            steps = self._best_steps(directions, changes)
            self.weights = [t + step * d for t, step, d in zip(self.weights, steps, directions, strict=True)]
            for number, change in enumerate(changes):
                change *= steps[self.pairs[number]]
                change += self.margins[number]
            self.margins = changes
            before, objective = objective, self.objective()
            if before - objective <= tol * objective * min(steps.mean(), 1):
                break
        return objective

    def objective(self) -> float:
        """The sum over all pairs."""
        total = sum(t @ penalty @ t for t, penalty in zip(self.weights, self.penalties, strict=True)) / 2
        for costs, margins in zip(self.rows.costs, self.margins, strict=True):
            total += costs @ (_WIDTH / 2 * slopes(margins) ** 2 + np.maximum(LOW - margins, 0)).sum(axis=1)
        return float(total)

    def sum_up(self, margins: list[np.ndarray]) -> None:
        """Bring H (`curvatures`) and q (`pulls`) up to date for the zones of these margins."""
        zones = [(own < HIGH).astype(np.int8) + (own < LOW) for own in margins]
        changed = [(new != old).any(axis=1) for new, old in zip(zones, self._zones, strict=True)]

        def sums(number: int, rows: np.ndarray, values: np.ndarray) -> list[tuple]:
            new, old, costs = zones[number][rows], self._zones[number][rows], self.rows.costs[number][rows]
            pull = np.array([0, HIGH / _WIDTH, 1])
            pulls = values.T @ (costs[:, None] * (pull[new] - pull[old]) * self.signs[number])
            moves, found = (new == 1).astype(np.int8) - (old == 1), []
            for rival, pair in enumerate(self.pairs[number]):
                columns, curvature, other = self.columns[pair], 0.0, rival + (rival >= number)
                for sign in (1, -1):
                    if len(moved := np.flatnonzero(moves[:, rival] == sign)):
                        runs = (self._runs[side] for side in (*sorted((number, other)), -1))
                        part = np.hstack([values[moved, run] for run in runs])
                        part *= np.sqrt(costs[moved, None] / _WIDTH)
                        curvature = curvature + sign * (part.T @ part)
                found.append((pair, curvature, pulls[columns, rival]))
            return found

        for found in self.over_rows(sums, changed):
            for pair, curvature, pull in found:
                self.curvatures[pair] += curvature
                self.pulls[pair] += pull
        self._zones = zones

    def over_rows(self, function: Callable, wanted: list[np.ndarray]) -> Iterator:
        """`function(class, rows, kernel values)` for pieces of the `wanted` rows, in a fixed order."""
        size = max(_VALUES_AT_ONCE // (len(self.basis) + 1), 1024)
        pieces = [
            (number, rows[start : start + size])
            for number, rows in enumerate(map(np.flatnonzero, wanted))
            for start in range(0, len(rows), size)
        ]

        def apply(piece: tuple[int, np.ndarray]) -> object:
            return function(*piece, kernel_values(self.rows.points[piece[0]][piece[1]], self.basis))

        for start in range(0, len(pieces), 2 * self.threads):
            yield from map_threads(apply, pieces[start : start + 2 * self.threads], self.threads)
            self.tick()

    def system(self, pair: int) -> np.ndarray:
        """R + H, raised a little above the rounding of its sums."""
        matrix = self.penalties[pair] + self.curvatures[pair]
        matrix.flat[:: len(matrix) + 1] += _RIDGE_OF_SUMS * self._masses[pair] * len(matrix) ** 0.5
        return matrix

    def machine(self, weights: list[np.ndarray]) -> Machine:
        """The SVM of points that has these weights."""
        coefficients = np.zeros((self.n_classes - 1, len(self.basis)))
        for (i, j), columns, t in zip(
            combinations(range(self.n_classes), 2), self.columns, weights, strict=True
        ):
            coefficients[np.where(self.owners[columns[:-1]] == i, j - 1, i), columns[:-1]] = t[:-1]
        return Machine(
            kernel=Kernel("rbf", 1.0),
            vectors=self.basis,
            n_support=np.bincount(self.owners, minlength=self.n_classes),
            dual_coef=coefficients,
            intercept=np.array([t[-1] for t in weights]),
        )

    def _place(self, basis: np.ndarray, owners: np.ndarray) -> None:
        self.basis, self.owners = basis, owners
        ends = np.bincount(owners, minlength=self.n_classes).cumsum().tolist()
        self._runs = [slice(*run) for run in pairwise([0, *ends, len(basis) + 1])]  # the last is the bias
        own = [np.arange(run.start, run.stop) for run in self._runs[:-1]]
        self.columns = [np.concatenate([*two, [len(basis)]]) for two in combinations(own, 2)]
        self._masses = [sum(two) for two in combinations([costs.sum() for costs in self.rows.costs], 2)]
        matrix = np.zeros((len(basis) + 1, len(basis) + 1))
        matrix[:-1, :-1] = kernel_values(basis, basis)[:, :-1]
        matrix.flat[:: len(matrix) + 1] += _RIDGE  # keeps the weights small enough for float32 prediction
        self.penalties = [matrix[np.ix_(columns, columns)] for columns in self.columns]

    def _minima(self) -> list[np.ndarray]:
        def minimum(pair: int) -> np.ndarray:
            return cho_solve((lower_factor(self.system(pair)), True), self.pulls[pair], check_finite=False)

        return map_threads(minimum, range(len(self.columns)), self.threads if len(self.basis) > 300 else 1)

    def _margins_of(self, weights: list[np.ndarray]) -> list[np.ndarray]:
        machine, found = self.machine(weights), []
        for number, points in enumerate(self.rows.points):
            found.append(machine.margins(points, np.full(len(points), number), self.threads))
            self.tick()
        return found

    def _best_steps(self, directions: list[np.ndarray], changes: list[np.ndarray]) -> np.ndarray:
        """Each pair's step to its least objective along a direction, by Newton's method within a bracket."""
        pushed = [penalty @ d for penalty, d in zip(self.penalties, directions, strict=True)]
        first, second = (
            np.array([one @ other for one, other in zip(vectors, pushed, strict=True)])
            for vectors in (self.weights, directions)
        )
        low, high, steps = np.zeros(len(first)), np.full(len(first), 2.0), np.ones(len(first))

        def derivatives(piece: tuple[int, slice]) -> tuple[np.ndarray, np.ndarray]:
            number, rows = piece
            costs, change = self.rows.costs[number][rows], changes[number][rows]
            own = slopes(self.margins[number][rows] + steps[self.pairs[number]] * change)
            return costs @ (own * change), costs @ (((own > 0) & (own < 1)) * change**2) / _WIDTH

        size = _MARGINS_AT_ONCE // self.n_classes
        pieces = [
            (number, slice(start, start + size))
            for number, change in enumerate(changes)
            for start in range(0, len(change), size)
        ]
        threads = self.threads if sum(change.size for change in changes) > 4 * _MARGINS_AT_ONCE else 1
        for _ in range(40):
            slope, curvature = first + steps * second, second + 1e-300
            for (number, _), (fall, bend) in zip(
                pieces, map_threads(derivatives, pieces, threads), strict=True
            ):
                slope[self.pairs[number]] -= fall
                curvature[self.pairs[number]] += bend
            low, high = np.where(slope < 0, steps, low), np.where(slope < 0, high, steps)
            with np.errstate(over="ignore"):
                newton = steps - slope / curvature
            between = low + (high - low) / np.where(low > 0, 2, 16)
            before, steps = steps, np.where((low <= newton) & (newton <= high), newton, between)
            if (np.abs(steps - before) <= 0.02 * before).all():
                break
        return steps
