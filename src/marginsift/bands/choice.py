"""A given number of bands that matter and that differ from each other."""

from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_array

from marginsift.bands.sensitivity import SensitivitySelector
from marginsift.bands.subspaces import check_count, find_subspaces
from marginsift.errors import InputError
from marginsift.parallel import ProgressCallback


def choose_bands(
    X: Any,
    y: Any,
    count: int,
    *,
    groups: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> np.ndarray:
    """Choose `count` bands for a classifier, as `--bands COUNT` does.

    The spectrum is cut into `count` stretches that hold equal parts of the squared sensitivity, and each
    gives its most sensitive band. So bands lie close together only where much depends on them.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_bands)
        With the bands in spectral order. They need no scaling. A constant band is never chosen.
    y : array-like of shape (n_rows,)
    count : int
    groups : array-like of shape (n_rows,), optional
        Each row's polygon or field.
    random_state, n_jobs, progress
        As in `SensitivitySelector`.

    Returns
    -------
    ndarray of shape (count,)
        Rising column positions, from 0.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 8))
    >>> choose_bands(X, X[:, 2] > X[:, 5], 2).tolist()
    [2, 5]
    """
    if not isinstance(count, Integral):
        raise InputError(f"The count of bands must be a whole number, not {count!r}.")
    X = check_array(X, dtype=[np.float64, np.float32])
    subspaces = find_subspaces(X)
    check_count(count, int(np.sum(subspaces >= 0)))
    selector = SensitivitySelector(random_state=random_state, n_jobs=n_jobs, progress=progress)
    return spread_choice(subspaces, selector.fit(X, y, groups).scores_, count)


def spread_choice(subspaces: np.ndarray, sensitivities: np.ndarray, count: int) -> np.ndarray:
    """The choice of `choose_bands`, from `find_subspaces` and the sensitivities.

    Subspaces share the places by their sums of squared sensitivity (Sainte-Laguë's rule), so no stretch
    joins bands that are not correlated. Where no neighbours are, the most sensitive bands are chosen.
    """
    live = np.flatnonzero(subspaces >= 0)
    runs, scores = subspaces[live], sensitivities[live]
    weights, bounds = np.square(scores), np.r_[0, np.bincount(runs).cumsum()]
    claims = np.bincount(runs, weights)[runs] / (np.arange(len(runs)) - bounds[runs] + 0.5)
    winners, shares = np.unique(runs[np.argsort(-claims, kind="stable")[:count]], return_counts=True)
    edges = []
    for run, share in zip(winners, shares, strict=True):
        own, number = weights[bounds[run] : bounds[run + 1]], np.arange(share)
        cuts = np.searchsorted(own.cumsum() - own / 2, own.sum() * number / share)
        cuts = np.minimum(np.maximum.accumulate(cuts - number), len(own) - share) + number  # none is empty
        edges.append(bounds[run] + np.r_[cuts, len(own)])
    return live[[a + scores[a:b].argmax() for cuts in edges for a, b in pairwise(cuts)]]
