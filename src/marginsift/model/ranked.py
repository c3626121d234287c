"""SVMs whose tied votes go by another order than that of their sorted classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from marginsift.engine.machine import Machine, certain_winners, pairs_of_classes


@dataclass(frozen=True, eq=False, kw_only=True)
class RankedMachine(Machine):
    """An SVM that gives a tie to the class that comes first in `tie_order`.

    LIBSVM orders classes as it met them in training, and settles ties so.
    """

    tie_order: np.ndarray
    break_ties: bool = True  # so that `Machine` leaves every tie to `_vote`

    def __post_init__(self) -> None:
        super().__post_init__()
        if not np.array_equal(np.sort(self.tie_order), np.arange(len(self.n_support))):
            raise ValueError("the order of ties must have each class once")
        object.__setattr__(self, "tie_order", np.asarray(self.tie_order, np.int64))
        object.__setattr__(self, "break_ties", True)

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return _pairs_in_order(self.tie_order)

    def _vote(self, decisions: np.ndarray) -> np.ndarray:
        pairs, signs = self._pairs
        ranked = decisions.take(pairs, axis=1) * signs
        return self.tie_order[certain_winners(ranked, np.zeros(len(ranked)), len(self.tie_order), False)]


def with_sorted_classes(machine: Machine, labels: np.ndarray) -> Machine:
    """The SVM of `labels` with its classes sorted. Every row keeps its label, on a tie too."""
    order = labels.argsort()
    if (np.diff(order) == 1).all():
        return machine
    return RankedMachine(**_reordered(machine, order), tie_order=order.argsort())


def in_tie_order(machine: Machine) -> tuple[Machine, np.ndarray]:
    """A plain `Machine` that gives the same labels, and the old number of each of its classes."""
    if isinstance(machine, RankedMachine):
        return Machine(**_reordered(machine, machine.tie_order)), machine.tie_order
    return machine, np.arange(len(machine.n_support))


def _pairs_in_order(order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The old number of each pair of the classes `order`, and -1 where its two classes change places."""
    first, second = (order[side] for side in np.triu_indices(len(order), 1))
    pairs = pairs_of_classes(len(order))[first, second - (second > first)]
    return pairs, np.where(first < second, 1.0, -1.0)


def _reordered(machine: Machine, order: np.ndarray) -> dict[str, Any]:
    """The fields of the SVM whose class k is the class `order[k]` of `machine`."""
    members = np.split(np.arange(len(machine.vectors)), machine.n_support.cumsum()[:-1])
    blocks = []
    for place, own in enumerate(order):
        others = np.delete(order, place)
        is_turned = (others > own) != (np.arange(len(others)) >= place)
        block = machine.dual_coef[np.ix_(others - (others > own), members[own])]
        blocks.append(np.where(is_turned[:, None], -block, block))
    pairs, signs = _pairs_in_order(order)
    sigmoids = machine.sigmoids
    return {
        "kernel": machine.kernel,
        "vectors": machine.vectors[np.concatenate([members[own] for own in order])],
        "n_support": machine.n_support[order],
        "dual_coef": np.hstack(blocks),
        "intercept": machine.intercept[pairs] * signs,
        # 1 - 1 / (1 + exp(A d + B)) is 1 / (1 + exp(A (-d) - B)).
        "sigmoids": None if sigmoids is None else sigmoids[pairs] * np.c_[np.ones(len(pairs)), signs],
    }
