"""The rows that a search uses, and their folds."""

import numpy as np

_FEWEST_OF_A_CLASS = 60


def stratified_sample(labels: np.ndarray, size: int | None, random: np.random.RandomState) -> np.ndarray:
    """About `size` sorted rows with the classes' proportions, except that rare classes are spared."""
    if size is None or len(labels) <= size:
        return np.arange(len(labels))
    shuffled = random.permutation(len(labels))
    quotas = np.maximum(np.bincount(labels) * size // len(labels), _FEWEST_OF_A_CLASS)
    return np.sort(shuffled[rank_in_class(labels[shuffled]) < quotas[labels[shuffled]]])


def grouped_folds(
    labels: np.ndarray, groups: np.ndarray, n_folds: int, random: np.random.RandomState, vary: bool = False
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test rows for each fold, with no group on both sides.

    A group counts under the class that depends on it most. Each class deals its groups to the folds
    in turn, largest first. A group that holds all of a class is never tested, since no setting could
    get that class right without it. With `vary`, each round of the deal is shuffled, so that repeated
    calls differ even where no two groups have the same size.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    n_classes = labels.max() + 1
    cells, counts = np.unique(groups * n_classes + labels, return_counts=True)
    cell_groups, cell_classes = np.divmod(cells, n_classes)
    shares = counts / np.bincount(labels)[cell_classes]
    by_share = np.lexsort((-shares, cell_groups))
    leading = by_share[np.unique(cell_groups[by_share], return_index=True)[1]]
    classes, shares = cell_classes[leading], shares[leading]

    order = np.lexsort((random.permutation(len(shares)), -shares, classes))
    order = order[shares[order] < 1]
    if vary:
        rounds = rank_in_class(classes[order]) // n_folds
        order = order[np.lexsort((random.permutation(len(order)), rounds, classes[order]))]
    fold_of_group = np.full(len(shares), -1)
    fold_of_group[order] = np.arange(len(order)) % n_folds
    folds = fold_of_group[groups]
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(min(n_folds, len(order)))]


def rank_in_class(labels: np.ndarray) -> np.ndarray:
    order = labels.argsort(kind="stable")
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - labels[order].searchsorted(labels[order])
    return ranks
