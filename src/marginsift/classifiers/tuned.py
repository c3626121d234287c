"""The RBF SVM that finds its own C and gamma."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np

from marginsift.classifiers.cross_validation import CrossValidation
from marginsift.classifiers.search import C_WITHOUT_EVIDENCE, Outcome, SearchingSVC
from marginsift.engine.kernel import Kernel
from marginsift.errors import InputError
from marginsift.parallel import Progress, ProgressCallback, thread_count

_CS = 4.0 ** np.arange(-1, 6)
# Gamma is searched as gamma="scale" times a power of two.
_FIRST_POWERS, _POWER_STEP, _FARTHEST_POWER = (-4, -2, 0, 2), 2, 12


class TunedSVC(SearchingSVC):
    """An RBF `SVC` whose C and gamma are found by cross-validation.

    Parameters
    ----------
    C : float or list of float, optional
        The values to try. The default is the powers of 4 from 0.25 to 1024.
    gamma : float or list of float, optional
        The values to try. By default the search starts around `gamma="scale"` in steps of 4, goes
        on while the best value lies at an end, and then tries half and twice the best.
    cv : int, splitter or iterable of (train, test), default=3
        A number gives stratified folds that keep each group, or else each set of identical rows,
        on one side.
    max_rows : int or None, default=10_000
        With a number of folds, the search uses a stratified sample of about this many rows. The
        final fit uses all.
    class_weight : dict or "balanced", optional
        Weights both the training and the score, so "balanced" tunes for balanced accuracy.
    probability, n_jobs, progress
        As in `SVC`.
    refit : bool, default=True
        Whether to train on all rows with the best setting. Without it there is no prediction.
    random_state : int, RandomState or None, default=0
        For the sample and the folds.

    Attributes
    ----------
    best_params_ : dict
        "C" and "gamma". Among equal scores, the setting whose neighbours score best wins.
    best_score_ : float
        Its cross-validated accuracy. Being the best of many, it is optimistic.
    cv_results_ : dict of ndarray
        "param_C", "param_gamma" and "mean_test_score" of every setting tried.
    best_estimator_ : SVC
    classes_, machine_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> TunedSVC().fit(X, y).best_score_ > 0.95
    True
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "C": [Real, "array-like", None],
        "gamma": [Real, "array-like", None],
        **SearchingSVC._parameter_constraints,
    }

    def __init__(
        self,
        *,
        C: Any = None,
        gamma: Any = None,
        cv: Any = 3,
        max_rows: int | None = 10_000,
        class_weight: dict[Any, float] | str | None = None,
        probability: bool = False,
        refit: bool = True,
        n_jobs: int | None = None,
        progress: ProgressCallback | None = None,
        random_state: Any = 0,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.cv = cv
        self.max_rows = max_rows
        self.class_weight = class_weight
        self.probability = probability
        self.refit = refit
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    def _tune(self, search: CrossValidation | None, scale: float) -> Outcome:
        Cs = _CS if self.C is None else _grid("C", self.C)
        gammas = None if self.gamma is None else _grid("gamma", self.gamma)
        if search is not None:
            gammas, scores = self._search(search, Cs, gammas, scale)
            at_gamma, at_C = _best(scores)
        else:
            gammas = np.array([scale]) if gammas is None else gammas
            scores = np.full((len(gammas), len(Cs)), np.nan)
            at_gamma, at_C = len(gammas) // 2, int(np.abs(np.log(Cs / C_WITHOUT_EVIDENCE)).argmin())
        results = {
            "param_C": np.tile(Cs, len(gammas)),
            "param_gamma": gammas.repeat(len(Cs)),
            "mean_test_score": scores.ravel(),
        }
        best = {"C": float(Cs[at_C]), "gamma": float(gammas[at_gamma])}
        return Outcome(best, float(scores[at_gamma, at_C]), results)

    def _search(
        self, search: CrossValidation, Cs: np.ndarray, given: np.ndarray | None, scale: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rising gammas that were tried, and the scores of shape (n_gammas, n_Cs)."""
        scores: dict[float, np.ndarray] = {}
        notify, done = self.progress or (lambda _: None), 0.0

        def evaluate(gammas: Any, still_to_come: int) -> int:
            """Score `gammas`, and return the position of the best of all so far."""
            expected = len(scores) + len(gammas) + still_to_come

            def report(progress: Progress) -> None:
                nonlocal done
                done = max(done, min((len(scores) + progress.fraction) / expected, 0.999))
                notify(Progress(progress.stage, done))

            kernels, threads = [Kernel("rbf", gamma) for gamma in gammas], thread_count(self.n_jobs)
            found = search.each(kernels, Cs, threads, self.progress and report)
            for gamma, own in zip(gammas, found, strict=True):
                scores[gamma] = own
            return _best(np.array([scores[gamma] for gamma in sorted(scores)]))[0]

        if given is not None:
            evaluate(given, 0)
        else:
            powers: list[int] = []
            new = list(_FIRST_POWERS)
            while new:
                powers = sorted(powers + new)
                best = powers[evaluate([scale * 2.0**power for power in new], 3)]
                beyond = {powers[0]: best - _POWER_STEP, powers[-1]: best + _POWER_STEP}
                new = [beyond[best]] if best in beyond and abs(best) < _FARTHEST_POWER else []
            evaluate([scale * 2.0 ** (best - 1), scale * 2.0 ** (best + 1)], 0)
        notify(Progress("Tuning", 1.0))
        gammas = sorted(scores)
        return np.array(gammas), np.array([scores[gamma] for gamma in gammas])


def _grid(name: str, values: Any) -> np.ndarray:
    grid = np.unique(np.asarray(values, np.float64))
    if len(grid) == 0 or not (grid[0] > 0 and np.isfinite(grid).all()):
        raise InputError(f"{name} must be one or more positive, finite numbers, but it is {values!r}.")
    return grid


def _best(scores: np.ndarray) -> tuple[int, int]:
    """The highest score. A few clean polygons give a plateau, whose middle is safer than its rim."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(scores, 1, mode="edge"), (3, 3))
    surroundings = np.where(scores >= scores.max() - 1e-12, windows.sum(axis=(2, 3)).round(10), -np.inf)
    # What is still equal goes to the gamma nearest the middle of those tried, then the lowest C.
    tied = np.argwhere(surroundings == surroundings.max())
    at_gamma, at_C = tied[np.abs(tied[:, 0] - (len(scores) - 1) / 2).argmin()]
    return int(at_gamma), int(at_C)
