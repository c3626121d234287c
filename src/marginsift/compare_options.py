"""The options of `compare`. The docstring is the text of `--help`, so no numerical library is imported."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Literal

from marginsift.errors import InputError
from marginsift.options import ClusterOptions, PlainTrainOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompareOptions(ClusterOptions, PlainTrainOptions):
    """Options of the comparison of selectors.

    Parameters
    ----------
    methods
        The selectors to compare, such as margin,bplsh. By default, all.
    full
        Follow the paper: its whole grids, 5 x 10 folds and every row. This can take hours.
    learner
        What is trained on the kept rows: the SVM (default) or k-nearest neighbours.
    neighbors
        The k of k-nearest neighbours. By default, 5.
    tolerance
        The points of error, above that of all rows, that the recommendation may cost. By default, 0.5.
    folds
        Folds of the cross-validation. By default as many of 5 as begin within two minutes, or 10 with --full.
    repeats
        Rounds of the cross-validation. By default 1, or 5 with --full.
    max_rows
        Compare on a sample of about this many rows. By default 10,000, fewer if there are many
        features, or all with --full.
    """

    select: str | None = dataclasses.field(default=None, init=False)
    budget: float | None = dataclasses.field(default=None, init=False)
    set: Sequence[str] = dataclasses.field(default=(), init=False)
    methods: Sequence[str] = ()
    full: bool = False
    learner: Literal["svm", "knn"] = "svm"
    neighbors: int = 5
    tolerance: float = 0.5
    folds: int | None = None
    repeats: int | None = None
    max_rows: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.need_fixed_rows("compare")
        for name, least in (("neighbors", 1), ("folds", 2), ("repeats", 1), ("max_rows", 100)):
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"--{name.replace('_', '-')} must be at least {least}, not {value}.")
        if not 0 <= self.tolerance < math.inf:
            raise InputError(f"--tolerance must be 0 or more points of error, not {self.tolerance}.")
        if self.learner not in ("svm", "knn"):
            raise InputError(f"--learner must be svm or knn, not {self.learner!r}.")
        if self.learner == "knn" and self.class_weight is not None:
            raise InputError("k-nearest neighbours has no class weights. Leave out --class-weight.")
