"""The basis of a compact SVM: grown greedily from the rows, then moved to where it serves best."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from marginsift.engine.reduced import Reduced, Rows, lower_factor, slopes
from marginsift.engine.rows import distinct_rows

_GROWTH = 1.6
_LEAST_CANDIDATES, _FIRST_CANDIDATES_OF_A_CLASS = 100, 3
_MOST_ADDED = 600
_ROUGH_TOL, _TOL = 3e-3, 1e-4
# Moving pays only while more vectors would too. It goes on while a step gains this share of the objective.
_GAIN_OF_A_TIGHT_BASIS, _GAIN_OF_A_MOVE, _MOST_MOVES = 0.01, 3e-4, 40


def grow(
    rows: Rows, size: int, random: np.random.RandomState, threads: int, tick: Callable[[], None]
) -> Reduced:
    """A solved problem on a basis of up to `size` vectors.

    Each round draws candidates among the rows that have a loss, and takes those that lower the
    objective most when all weights are refitted (orthogonal matching pursuit on its quadratic).
    """
    problem = Reduced(rows, rows.points[0][:0], np.empty(0, np.intp), threads, tick)
    margins = [np.full(own.shape, 1.0) for own in problem.margins]  # least squares, to begin with
    objectives = [np.inf, np.inf]
    while (count := len(problem.basis)) < size:
        wanted = min(max(int(_GROWTH * count), count + 2 * len(rows.points)), size)
        wanted = size if _GROWTH**0.5 * wanted > size else wanted
        wanted = min(wanted, count + _MOST_ADDED)
        points, classes = _candidates(problem, margins, 2 * (wanted - count) + _LEAST_CANDIDATES, random)
        owners = np.concatenate([problem.owners, classes])
        order = owners.argsort(kind="stable")
        problem = Reduced(rows, np.vstack([problem.basis, points])[order], owners[order], threads, tick)
        problem.sum_up(margins)
        problem.keep(_pursue(problem, order < count, wanted - count))
        problem.start_like(margins)
        objectives.append(problem.solve(_ROUGH_TOL))
        margins = problem.margins
        if len(problem.basis) < wanted:  # every row with a loss is in the basis
            return problem
    return _move(problem) if objectives[-2] > (1 + _GAIN_OF_A_TIGHT_BASIS) * objectives[-1] else problem


def _candidates(
    problem: Reduced, margins: list[np.ndarray], count: int, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Points that are not in the basis, and their classes, drawn in proportion to the slope of their loss."""
    rows, known = problem.rows, len(problem.basis)
    chances = np.concatenate(
        [costs * slopes(own).sum(axis=1) for costs, own in zip(rows.costs, margins, strict=True)]
    )
    keys = chances / random.exponential(size=len(chances))
    ranked = np.argsort(-keys)[: np.count_nonzero(keys)]
    labels, drawn = np.arange(len(margins)).repeat(list(map(len, margins))), ranked[: count + known]
    if not known:  # a rare class might never be drawn
        leaders = [ranked[labels[ranked] == k][:_FIRST_CANDIDATES_OF_A_CLASS] for k in range(len(margins))]
        drawn = np.concatenate([drawn, np.setdiff1d(np.concatenate(leaders), drawn)])
        count = len(drawn)
    points, classes = np.vstack(rows.points)[drawn], labels[drawn]
    first = distinct_rows(np.vstack([problem.basis, points]), np.concatenate([problem.owners, classes]))[0]
    new = first[first >= known][:count] - known
    return points[new], classes[new]


def _pursue(problem: Reduced, is_old: np.ndarray, count: int) -> np.ndarray:
    """The old vectors, and up to `count` of the others in the order of their gain. Each class gets one."""
    states, gains = [], np.zeros(len(is_old))
    for pair, columns in enumerate(problem.columns):
        # With the old vectors and the bias eliminated, a candidate gains pull^2 / curvature.
        old = np.append(is_old, True)[columns]
        system, pull = problem.system(pair), problem.pulls[pair]
        factor = lower_factor(system[np.ix_(old, old)])
        through = solve_triangular(
            factor, np.column_stack([system[np.ix_(old, ~old)], pull[old]]), lower=True
        )
        rest = system[np.ix_(~old, ~old)] - through[:, :-1].T @ through[:, :-1]
        states.append(_Pursuit(columns[~old], rest, pull[~old] - through[:, :-1].T @ through[:, -1], count))
        states[-1].add_gains(gains, 1)
    is_kept = is_old.copy()
    for left in range(min(count, int(np.sum(~is_old))), 0, -1):
        is_served = np.bincount(problem.owners[is_kept], minlength=problem.n_classes) > 0
        is_barred = is_served[problem.owners] if left <= np.sum(~is_served) else is_kept
        best = int(np.where(is_barred, -np.inf, gains).argmax())
        is_kept[best] = True
        for pair in problem.pairs[problem.owners[best]]:
            states[pair].add_gains(gains, -1)
            states[pair].take(best)
            states[pair].add_gains(gains, 1)
    return np.flatnonzero(is_kept)


class _Pursuit:
    """One pair's pivoted Cholesky factorisation of its candidates."""

    def __init__(self, vectors: np.ndarray, matrix: np.ndarray, pulls: np.ndarray, most: int) -> None:
        self._vectors, self._matrix, self._pulls = vectors, matrix, pulls
        self._curvatures, self._least = matrix.diagonal().copy(), 1e-7
        self._factor, self._taken = np.empty((min(most, len(vectors)), len(vectors))), 0

    def add_gains(self, gains: np.ndarray, sign: int) -> None:
        gains[self._vectors] += sign * self._pulls**2 / np.maximum(self._curvatures, self._least)

    def take(self, vector: int) -> None:
        place, factor = self._vectors.searchsorted(vector), self._factor[: self._taken]
        root = max(self._curvatures[place], self._least) ** 0.5
        self._factor[self._taken] = column = (self._matrix[place] - factor[:, place] @ factor) / root
        self._pulls -= self._pulls[place] / root * column
        self._curvatures -= column**2
        self._taken += 1


def _move(problem: Reduced) -> Reduced:
    """Lower the objective by moving the vectors: L-BFGS, with the weights solved anew at each point."""
    best, lowest = problem, problem.solve(_TOL)
    start, scale, (gradient, stiffness) = problem.basis, lowest, _gradient(problem)
    # In these units a step of 1 along the gradient is a fair first guess.
    units = 1 / np.sqrt(stiffness + np.median(stiffness) + 1e-12 * scale)[:, None]
    units *= np.linalg.norm(units * gradient)

    def evaluate(shifts: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best, lowest
        if not shifts.any():
            return 1.0, (units * gradient).ravel() / scale
        moved = Reduced(
            best.rows, start + units * shifts.reshape(start.shape), best.owners, best.threads, best.tick
        )
        moved.start_like(best.margins)
        if (objective := moved.solve(_ROUGH_TOL)) < lowest:
            best, lowest = moved, objective
        return objective / scale, (units * _gradient(moved)[0]).ravel() / scale

    if units.any():
        limits = {"maxfun": _MOST_MOVES, "maxls": 4, "gtol": 0, "ftol": _GAIN_OF_A_MOVE}
        minimize(evaluate, np.zeros(start.size), jac=True, method="L-BFGS-B", options=limits)
    return best


def _gradient(problem: Reduced) -> tuple[np.ndarray, np.ndarray]:
    """The objective's gradient for each vector, and a rough second derivative."""
    basis = problem.basis

    def forces(number: int, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        weights = np.zeros((problem.n_classes - 1, len(basis) + 1))
        for line, sign, pair in zip(weights, problem.signs[number], problem.pairs[number], strict=True):
            line[problem.columns[pair]] = sign * problem.weights[pair]
        values *= (problem.rows.costs[number][rows, None] * slopes(problem.margins[number][rows])) @ weights
        return values.T @ np.column_stack([problem.rows.points[number][rows], np.ones(len(rows))])

    products = np.zeros((len(basis) + 1, len(basis) + 1))
    for columns, t, penalty in zip(problem.columns, problem.weights, problem.penalties, strict=True):
        products[np.ix_(columns, columns)] += np.outer(t, t) * penalty
    total = products[:-1, :-1] @ np.column_stack([basis, np.ones(len(basis))])
    for part in problem.over_rows(forces, [slopes(own).max(axis=1) > 0 for own in problem.margins]):
        total -= part[:-1]
    stiffness = np.zeros(len(basis) + 1)
    for pair, (columns, t) in enumerate(zip(problem.columns, problem.weights, strict=True)):
        stiffness[columns] += t**2 * (1 + problem.curvatures[pair].diagonal())
    return 2 * (total[:, :-1] - total[:, -1:] * basis), stiffness[:-1]
