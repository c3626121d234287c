"""The options of `bands`. The docstring is the text of `--help`, so no numerical library is imported."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, get_args

from marginsift.errors import InputError, listing
from marginsift.options import PlainTrainOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class BandOptions(PlainTrainOptions):
    """Options of ranking bands.

    Parameters
    ----------
    bands
        How many bands to choose: by default 20, or half if there are under 40. Or a list, such as 5-100,
        of the only ones to rank.
    measure
        The measure of sensitivity. By default, ruck.
    start
        How the networks get their first weights: at random (default), by a genetic algorithm, or by
        differential evolution.
    networks
        How many networks to average over. By default, 5.
    no_test
        Save time by not testing the choice with an SVM.
    seed
        Seed of the networks and the test. By default, 0.
    """

    c: float | None = dataclasses.field(default=None, init=False)
    gamma: float | None = dataclasses.field(default=None, init=False)
    scale: Literal["standard"] = dataclasses.field(default="standard", init=False)
    tuner: Literal["grid"] = dataclasses.field(default="grid", init=False)
    features: Literal["bands"] = dataclasses.field(default="bands", init=False)
    rgb: str | None = dataclasses.field(default=None, init=False)
    select: str | None = dataclasses.field(default=None, init=False)
    budget: float | None = dataclasses.field(default=None, init=False)
    set: Sequence[str] = dataclasses.field(default=(), init=False)
    class_weight: str | None = dataclasses.field(default=None, init=False)
    measure: Literal[
        "ruck", "ruck-max", "ruck-absolute", "dimopoulos", "garson", "olden", "tchaban", "perturbation"
    ] = "ruck"
    start: Literal["random", "genetic", "de"] = "random"
    networks: int = 5
    no_test: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("measure", "start"):
            if getattr(self, name) not in (choices := get_args(BandOptions.__annotations__[name])):
                raise InputError(f"--{name} must be one of {listing(choices)}, not {getattr(self, name)!r}.")
        if not 1 <= self.networks <= 1000:
            raise InputError(f"--networks must lie between 1 and 1000, not {self.networks}.")
