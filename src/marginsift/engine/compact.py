"""Training a compact SVM: its basis on a bounded sample, then its weights on ever more of the rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from marginsift.engine.basis import grow
from marginsift.engine.kernel import Kernel
from marginsift.engine.machine import Machine
from marginsift.engine.probability import fit_sigmoids
from marginsift.engine.reduced import Reduced, Rows
from marginsift.parallel import Progress, ProgressCallback, one_blas_thread

_BASIS_ROWS, _ROWS_PER_VECTOR, _FEWEST_OF_A_CLASS = 50_000, 20, 200
_GROWTH = 8
_CALIBRATION_ROWS, _CALIBRATION_FOLDS = 20_000, 4


def train_compact(
    X: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    masses: np.ndarray | None,
    gamma: float,
    size: int,
    tol: float,
    random: np.random.RandomState,
    threads: int,
    progress: ProgressCallback | None,
) -> Machine:
    """An RBF SVM of at most `size` vectors. `costs` is each row's C, and every class has a row.

    With `masses`, each row's weight in the population, probabilities are calibrated.
    """
    kernel = Kernel("rbf", gamma)
    origin = kernel.origin(X)
    members = [random.permutation(np.flatnonzero(labels == number)) for number in range(labels.max() + 1)]
    rows = Rows([(X[own] - origin) * gamma**0.5 for own in members], [costs[own] for own in members])
    counts = [len(X)]
    while counts[0] > (most := max(_BASIS_ROWS, _ROWS_PER_VECTOR * size)):
        counts.insert(0, max(counts[0] // _GROWTH, most))
    ticks = _stages(progress, [4 * counts[0], *counts[1:]])

    with one_blas_thread():
        problem = grow(_first(rows, counts[0]), size, random, threads, ticks[0])
        for count, tick in zip(counts[1:], ticks[1:], strict=True):
            problem.solve(10 * tol)
            weights, problem = (
                problem.weights,
                Reduced(_first(rows, count), problem.basis, problem.owners, threads, tick),
            )
            problem.start_from(weights)
        problem.solve(tol)
        machine = problem.machine(problem.weights)
        if masses is not None:
            totals = [masses[own].sum() for own in members]
            machine = replace(machine, sigmoids=fit_sigmoids(_fair_margins(problem), totals))
    if progress:
        progress(Progress("Training", 1.0))
    return replace(machine, kernel=kernel, vectors=machine.vectors / gamma**0.5 + origin)


def _first(rows: Rows, count: int) -> Rows:
    """About `count` of the shuffled rows. A rare class gives more than its share, at less cost each."""
    share = count / sum(map(len, rows.costs))
    ends = [min(max(round(share * len(costs)), _FEWEST_OF_A_CLASS), len(costs)) for costs in rows.costs]
    return Rows(
        [points[:end] for points, end in zip(rows.points, ends, strict=True)],
        [costs[:end] * (share * len(costs) / end) for costs, end in zip(rows.costs, ends, strict=True)],
    )


def _fair_margins(problem: Reduced) -> list[np.ndarray]:
    """Margins like those of new rows. Where rows are few for the basis, they come from cross-validation."""
    rows, margins = problem.rows, [own[:_CALIBRATION_ROWS].copy() for own in problem.margins]
    if sum(map(len, rows.costs)) < _ROWS_PER_VECTOR * len(problem.basis):
        for fold in range(_CALIBRATION_FOLDS):
            held = [(np.arange(len(own)) % _CALIBRATION_FOLDS == fold) & (len(own) > 1) for own in rows.costs]
            costs = [own * ~is_held for own, is_held in zip(rows.costs, held, strict=True)]
            refit = Reduced(
                Rows(rows.points, costs), problem.basis, problem.owners, problem.threads, problem.tick
            )
            refit.start_like(problem.margins)
            refit.solve(1e-3)
            for own, new, is_held in zip(margins, refit.margins, held, strict=True):
                np.copyto(own, new[: len(own)], where=is_held[: len(own), None])
    return margins


def _stages(progress: ProgressCallback | None, works: list[int]) -> list[Callable[[], None]]:
    """A tick for each stage. How many will come is unknown, so each nears its stage's end ever slower."""

    def stage(start: float, share: float, work: int) -> Callable[[], None]:
        count = 0

        def tick() -> None:
            nonlocal count
            count += 1
            if progress:
                progress(Progress("Training", start + share * count / (count + 20 + work / 2000)))

        return tick

    return [stage(sum(works[:n]) / sum(works), work / sum(works), work) for n, work in enumerate(works)]
