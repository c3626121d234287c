"""Fuzzy c-means (Bezdek 1981), and bags made with it."""

import math
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from marginsift.engine.rows import sort_spatially
from marginsift.parallel import map_threads

_MOST_ROWS = 512  # clustered together: the work grows with rows times clusters
_NEAREST = 1e-100  # stands in for a squared distance of zero


def fuzzy_c_means(
    X: np.ndarray, centres: np.ndarray, fuzzifier: float = 2.0, tol: float = 1e-5, max_rounds: int = 300
) -> tuple[np.ndarray, np.ndarray]:
    """The centres, starting from these, and the memberships of shape (n_clusters, n_rows).

    With m the `fuzzifier`, it alternates u_ij = 1 / sum_l (d_ij / d_il)^(2 / (m - 1)) and
    v_j = sum_i u_ij^m x_i / sum_i u_ij^m, until no membership moves by `tol`.
    """
    origin = X.mean(axis=0)
    X, centres = X - origin, centres - origin
    # With these extra terms, one product gives the squared distances, and one the sums and their weights.
    rows = np.column_stack((X, np.ones(len(X)), np.square(X).sum(axis=1)))
    factors = np.ones((len(centres), rows.shape[1]))
    previous = np.full((len(centres), len(X)), np.inf)
    for _ in range(max_rounds):
        factors[:, :-2], factors[:, -2] = -2 * centres, np.einsum("ij,ij->i", centres, centres)
        distances = np.maximum(factors @ rows.T, _NEAREST)
        memberships = np.divide(distances.min(axis=0), distances, out=distances)
        if fuzzifier != 2:
            memberships **= 1 / (fuzzifier - 1)
        memberships *= 1 / memberships.sum(axis=0)
        sums = memberships**fuzzifier @ rows
        centres = sums[:, :-2] / np.maximum(sums[:, -2:-1], np.finfo(float).tiny)
        previous -= memberships
        if np.abs(previous, out=previous).max() < tol:
            break
        previous = memberships
    return centres + origin, memberships


def fuzzy_bags(
    X: np.ndarray,
    labels: np.ndarray,
    pixels: np.ndarray,
    bag_size: float = 50,
    random_state: Any = None,
    threads: int = 1,
) -> np.ndarray:
    """The number of each object's bag: its strongest cluster among the objects of its class.

    The distinct objects `X` hold so many `pixels` each. A class gets a cluster for every `bag_size` pixels,
    but at most one for each object. A large class is first cut into groups of similar objects, so that
    the time grows in proportion to the objects.
    """
    X, random = np.require(X, np.float64, ["C", "W"]), check_random_state(random_state)
    tasks = []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        if len(members) > _MOST_ROWS:
            sort_spatially(X, members)
        for group in np.array_split(members, math.ceil(len(members) / _MOST_ROWS)):
            tasks.append((group, random.permutation(group)[: math.ceil(pixels[group].sum() / bag_size)]))

    def cluster(task: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Name each cluster after the object that it started from."""
        group, starts = task
        if len(starts) == len(group):
            return group
        return starts[fuzzy_c_means(X[group], X[starts])[1].argmax(axis=0)]

    bags = np.empty(len(X), np.int64)
    for (group, _), names in zip(tasks, map_threads(cluster, tasks, threads), strict=True):
        bags[group] = names
    return np.unique(bags, return_inverse=True)[1]
