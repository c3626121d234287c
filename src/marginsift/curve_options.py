"""The options of `curve`. The docstring is the text of `--help`, so no numerical library is imported."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

from marginsift.errors import InputError
from marginsift.options import PlainTrainOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class CurveOptions(PlainTrainOptions):
    """Options of the training-size study.

    Parameters
    ----------
    sizes
        Training samples for each class, such as 100,250,500. By default, up to eight sizes that every
        class can supply, 3000 at most.
    allow_fewer
        Let a class that cannot supply a size give all that it has.
    repeats
        Training sets drawn at each size. By default, 3.
    max_test
        Test on a sample of about this many of the rows or pixels set aside. By default, 20,000.
    """

    select: str | None = dataclasses.field(default=None, init=False)
    budget: float | None = dataclasses.field(default=None, init=False)
    set: Sequence[str] = dataclasses.field(default=(), init=False)
    tuner: Literal["grid"] = dataclasses.field(default="grid", init=False)
    class_weight: str | None = dataclasses.field(default=None, init=False)
    sizes: Sequence[str] = ()
    allow_fewer: bool = False
    repeats: int = 3
    max_test: int = 20_000

    def __post_init__(self) -> None:
        super().__post_init__()
        self.need_fixed_rows("curve")
        if not 1 <= self.repeats <= 100:
            raise InputError(f"--repeats must lie between 1 and 100, not {self.repeats}.")
        if self.max_test < 100:
            raise InputError(f"--max-test must be at least 100, not {self.max_test}.")
        self.size_list()

    def size_list(self) -> list[int]:
        """The sizes as rising numbers, or none for the default."""
        text = self.sizes if isinstance(self.sizes, str) else ",".join(map(str, self.sizes))
        items = text.replace(",", " ").split()
        sizes = sorted({int(item) if item.isdecimal() else 0 for item in items})
        if sizes and (len(sizes) < 2 or sizes[0] < 2):
            raise InputError(
                f"--sizes needs two or more whole numbers from 2 up, without separators of thousands, "
                f"such as 100,250,1000. It is {text!r}."
            )
        return sizes
