"""The options of `assess` and `sample`. The docstrings are the text of `--help`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from marginsift.errors import InputError
from marginsift.options import CommonOptions, Nodata, TableOptions

MOST_POINTS, MOST_PROPOSALS = 100_000, 2000


@dataclass(frozen=True, kw_only=True)
class _LabelOptions(CommonOptions):
    """Options of reading labels.

    Parameters
    ----------
    field
        The attribute or column that holds the true class.
    layer
        The layer of a vector file that has several.
    unlabelled
        The value of a label raster that is no class, or 'none'. By default its nodata value, or
        else 0 unless it is a 0/1 mask.
    seed
        Seed of the random draws. By default, 0.
    """

    field: str | None = None
    layer: str | None = None
    unlabelled: Nodata = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"--seed must be 0 or more, not {self.seed}.")


@dataclass(frozen=True, kw_only=True)
class AssessOptions(_LabelOptions, TableOptions):
    """Options of the assessment.

    Parameters
    ----------
    reference
        The truth. For a map: polygons, lines, points or a raster. For a table: a column, or a table of
        the same rows.
    against
        A second map, column or table, to compare on the same cases by McNemar's test.
    legend
        The names of a map's pixel values, such as 1=forest,2=water, where the file lacks them.
    design
        Declares the reference points a probability sample, which allows area estimates: random over
        the whole map, or stratified by its classes. Points from the command sample need no such word.
    prediction
        A table's column of predictions. By default, the one named prediction.
    groups
        A table's column of plots, polygons or subjects, which intervals and tests then resample.
    """

    reference: str | None = None
    against: str | None = None
    legend: Sequence[str] = ()
    design: Literal["random", "stratified"] | None = None
    prediction: str | None = None
    groups: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        TableOptions.__post_init__(self)
        if self.design not in (None, "random", "stratified"):
            raise InputError(f"--design must be random or stratified, not {self.design!r}.")

    def names(self) -> dict[int, str]:
        """The names that `legend` gives to pixel values."""
        names = {}
        for text in [self.legend] if isinstance(self.legend, str) else self.legend:
            for item in text.split(",") if text.count("=") > 1 else [text]:
                value, _, name = (part.strip() for part in item.partition("="))
                if not (value.removeprefix("-").isdecimal() and name):
                    raise InputError(f"--legend takes items such as 1=forest,2=water, not {item!r}.")
                names[int(value)] = name
        return names


@dataclass(frozen=True, kw_only=True)
class SampleOptions(_LabelOptions):
    """Options of choosing points to label.

    Parameters
    ----------
    count
        The number of points. For a map, by default 500 or 50 for each class, whichever is more. For a
        model, 50.
    per_class
        For a map, draw this many points in every class instead.
    labels
        For a model, the labels that exist already. Their pixels are not proposed.
    force
        For a model, use a scene even if its band names or values are unlike training's.
    """

    count: int | None = None
    per_class: int | None = None
    labels: Path | None = None
    force: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value, least in (("--count", self.count, 1), ("--per-class", self.per_class, 2)):
            if value is not None and not least <= value <= MOST_POINTS:
                raise InputError(f"{name} must lie between {least} and {MOST_POINTS:,}, not {value}.")
        if self.count and self.per_class:
            raise InputError("--count and --per-class both set the number of points. Give one of them.")
        if self.labels is None:
            self.refuse("No --labels were given", "field", "layer", "unlabelled")
