"""The options of the commands, which are also the keyword arguments of `marginsift.workflows`.

The docstrings below are the text of `--help`, so this module imports no numerical library.
"""

import dataclasses
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args

from marginsift.errors import InputError, listing

Nodata = float | Literal["none"] | None

TABLE_OPTIONS = ("format", "delimiter", "decimal", "encoding", "header", "sheet", "first_index")
_MARKS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "point": "."}
MOST_SUPPORT = 5000
"""The largest compact model."""


@dataclass(frozen=True, kw_only=True)
class CommonOptions:
    """Options of every command that reads data.

    Parameters
    ----------
    mask
        Use only the pixels inside these polygons, or where this raster is neither 0 nor nodata.
    invert_mask
        Use the other pixels instead, as for a raster that marks clouds.
    nodata
        A pixel value that means no data, beside any that the files declare. 'none' keeps a
        border of zeros as data.
    jobs
        Number of threads. By default, all cores.
    overwrite
        Replace outputs that exist.
    """

    mask: Path | None = None
    invert_mask: bool = False
    nodata: Nodata = None
    jobs: int | None = None
    overwrite: bool = False

    @property
    def stored_nodata(self) -> Nodata:
        """`nodata` as a model keeps it. Its file cannot hold NaN or infinity, which are never data anyway."""
        return (
            self.nodata
            if self.nodata is None or self.nodata == "none" or math.isfinite(self.nodata)
            else "none"
        )

    def keywords(self) -> dict[str, Any]:
        """The arguments that make these options."""
        return {option.name: getattr(self, option.name) for option in fields(self) if option.init}

    def refuse(self, reason: str, *names: str) -> None:
        """Refuse those of the options `names` that were given, since `reason` leaves them no effect."""
        for option in fields(self):
            if option.name in names and getattr(self, option.name) not in (option.default, []):
                raise InputError(f"{reason}, so --{option.name.replace('_', '-')} has no use. Leave it out.")


@dataclass(frozen=True, kw_only=True)
class TableOptions(CommonOptions):
    """Options of reading a table. Each overrides what is otherwise found in the file.

    Parameters
    ----------
    format
        A table's format, if neither its first lines nor its name show it.
    delimiter
        What separates a table's cells: comma, semicolon, tab, space, or any one character.
    decimal
        A table's decimal mark, point or comma. Once it is given, thousands may be separated.
    encoding
        A table's encoding, such as cp1251.
    header
        The line of a table's column names, counted from 1, or 'none'.
    sheet
        A workbook's sheet, by name or by number from 1. By default, the fullest.
    first_index
        The index of a LIBSVM table's first column. By default 1, unless 0 occurs.
    """

    format: Literal["text", "xlsx", "parquet", "arff", "keel", "libsvm"] | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | Literal["none"] | None = None
    sheet: str | None = None
    first_index: int | None = None

    def __post_init__(self) -> None:
        formats = get_args(get_args(TableOptions.__annotations__["format"])[0])
        mark = self.separator or ""
        is_mark = len(mark) == 1 and mark.isascii() and not mark.isalnum() and mark not in '"\r\n\0'
        for name, is_valid, choices in (
            ("format", self.format in formats, f"one of {listing(formats)}"),
            ("delimiter", is_mark, "comma, semicolon, tab, space or another ASCII mark"),
            ("decimal", self.decimal_mark in (".", ","), "point or comma"),
            ("header", self.header == "none" or str(self.header).isdecimal(), "a line's number or none"),
            ("first_index", self.first_index in (0, 1), "0 or 1"),
        ):
            if (value := getattr(self, name)) is not None and not is_valid:
                raise InputError(f"--{name.replace('_', '-')} must be {choices}, not {value!r}.")
        if self.header_line == 0 and self.header != "none":
            raise InputError("--header counts lines from 1. Give 1 for the first line, or none.")

    @property
    def separator(self) -> str | None:
        """`delimiter` as a character."""
        return self.delimiter and _MARKS.get(self.delimiter, self.delimiter)

    @property
    def decimal_mark(self) -> str | None:
        """`decimal` as a character."""
        return self.decimal and _MARKS.get(self.decimal, self.decimal)

    @property
    def header_line(self) -> int | None:
        """`header` as a number, which is 0 for none."""
        return None if self.header is None else 0 if self.header == "none" else int(self.header)


@dataclass(frozen=True, kw_only=True)
class NoTableOptions(TableOptions):
    """List this first among the bases of a command that reads no table, to hide the options of tables."""

    format: None = dataclasses.field(default=None, init=False)
    delimiter: None = dataclasses.field(default=None, init=False)
    decimal: None = dataclasses.field(default=None, init=False)
    encoding: None = dataclasses.field(default=None, init=False)
    header: None = dataclasses.field(default=None, init=False)
    sheet: None = dataclasses.field(default=None, init=False)
    first_index: None = dataclasses.field(default=None, init=False)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(TableOptions):
    """Options of training.

    Parameters
    ----------
    labels
        The labels of a scene: polygons, lines or points, or a label raster.
    field
        The attribute or column that holds the class. A table's default is its last column.
    layer
        The layer of a labels file that has several.
    unlabelled
        The value of a label raster that is no class, or 'none'. By default its nodata value, or
        else 0 unless it is a 0/1 mask.
    exclude
        Bands or columns to leave out, by name or by number from 1, such as 8 or 104-108,220.
    bad_bands
        Bands to leave out beside those that the file flags as bad, such as 1-4,104-108.
    bands
        A count, such as 20, of bands to choose by sensitivity; or a list, such as 10,25-30, of those to use.
    groups
        A table's column of plots, polygons or subjects. No group is both trained and tested on.
    bags
        For mi-svm, a table's column of bags, or 'polygons' to take each polygon of a scene as a bag.
    classifier
        The SVM (default), a C4.5 decision tree, a multi-instance SVM or a small neural network.
    max_support
        Train a compact SVM of at most this many vectors, which maps faster. By default only very large
        jobs get one.
    exact
        Train the exact SVM on all samples, however long it takes.
    c
        The SVM's penalty C. By default it is tuned.
    gamma
        The RBF kernel's gamma, which applies after scaling. By default it is tuned.
    scale
        How features are scaled. By default, standard.
    tuner
        How C and gamma are tuned: on a grid (default), or with the kernel too by Bayesian optimisation.
    features
        What the classifier sees: the bands or columns (default), brightness and colour differences
        (ycbcr), the band means of watershed objects, or bands smoothed within edges (spatial).
    smoothing
        For spatial, the filter's strength. By default it is tuned, down to none.
    rgb
        For ycbcr, the red, green and blue bands or columns if their names do not say, such as 3,2,1.
    select
        Train only on the rows that this selector keeps: margin, bplsh, npps, svmkm, cbch, psc, lshis,
        drlsh, gasvm, masvm or random.
    budget
        The most rows that margin, gasvm or random may keep, or their share, such as 0.05.
    set
        Settings of the selector, such as n_hashes=90,n_layers=30.
    class_weight
        'balanced', or weights such as water=2,forest=0.5.
    seed
        Seed of the split, the tuning and the selector. By default, 0.
    """

    labels: Path | None = None
    field: str | None = None
    layer: str | None = None
    unlabelled: Nodata = None
    exclude: Sequence[str] = ()
    bad_bands: Sequence[str] = ()
    bands: str | None = None
    groups: str | None = None
    bags: str | None = None
    classifier: Literal["svm", "c45", "mi-svm", "network"] = "svm"
    max_support: int | None = None
    exact: bool = False
    c: float | None = None
    gamma: float | None = None
    scale: Literal["standard", "minmax", "none"] = "standard"
    tuner: Literal["grid", "bayes"] = "grid"
    features: Literal["bands", "ycbcr", "objects", "spatial"] = "bands"
    smoothing: Literal["light", "medium", "strong"] | None = None
    rgb: str | None = None
    select: str | None = None
    budget: float | None = None
    set: Sequence[str] = ()
    class_weight: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in (("--c", self.c), ("--gamma", self.gamma)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(
                    f"{name} must be a positive number, not {value}. Leave it out to have it tuned."
                )
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must lie between 0 and {2**32 - 1}, not {self.seed}.")
        for name in ("classifier", "scale", "tuner", "features"):
            choices = get_args(TrainOptions.__annotations__[name])
            if getattr(self, name) not in choices:
                raise InputError(f"--{name} must be one of {listing(choices)}, not {getattr(self, name)!r}.")
        if self.budget is not None and not (
            0 < self.budget < 1 or (self.budget >= 1 and self.budget % 1 == 0)
        ):
            raise InputError(
                f"--budget must be a whole number of rows or a share below 1, not {self.budget}."
            )
        self._check_classifier()
        if self.band_count is not None and self.band_count < 2:
            raise InputError(
                f"--bands {self.bands} is a count, which must be at least 2. For one band, write such as 7-7."
            )
        if self.select is None:
            self.refuse("No selector was chosen with --select", "budget", "set")
        if self.smoothing not in (None, "light", "medium", "strong"):
            raise InputError(f"--smoothing must be light, medium or strong, not {self.smoothing!r}.")
        if self.features != "spatial":
            self.refuse("--features is not spatial", "smoothing")
        if self.features != "ycbcr":
            self.refuse("--features is not ycbcr", "rgb")
        elif self.band_count:
            raise InputError("--features ycbcr takes red, green and blue, so leave out --bands.")

    def _check_classifier(self) -> None:
        if self.classifier == "c45":
            self.refuse("--classifier c45 is a tree, not an SVM", "c", "gamma", "tuner")
            if self.scale != "none":
                self.refuse("A tree needs no scaling", "scale")
            self.refuse("A tree needs the rows far from the border too", "select", "budget", "set")
        elif self.classifier == "network":
            self.refuse(
                "--classifier network is not an SVM", "c", "gamma", "tuner", "select", "budget", "set"
            )
        elif self.classifier == "mi-svm":
            self.refuse("--classifier mi-svm needs whole bags", "tuner", "select", "budget", "set")
            self.refuse("--classifier mi-svm gives no probabilities", "probability")
        if self.classifier != "svm":
            self.refuse(f"--classifier is {self.classifier}", "max_support", "exact")
        if self.max_support is not None:
            if not (2 <= self.max_support <= MOST_SUPPORT and self.max_support % 1 == 0):
                raise InputError(
                    f"--max-support must lie between 2 and {MOST_SUPPORT:,}, not {self.max_support}."
                )
            self.refuse("--max-support trains a compact RBF SVM on all samples", "exact", "tuner", "select")
        if self.classifier != "mi-svm":
            self.refuse("--classifier is not mi-svm", "bags")

    @property
    def band_count(self) -> int | None:
        """`bands`, if it is a count."""
        return int(str(self.bands)) if str(self.bands).strip().isdecimal() else None

    @property
    def band_list(self) -> list[str]:
        """`bands`, if it is a list of names, numbers or ranges."""
        if self.bands is None or self.band_count is not None:
            return []
        if isinstance(self.bands, str | int | float):
            return [str(self.bands).strip(", ")]
        return list(map(str, self.bands))

    def need_fixed_rows(self, command: str) -> None:
        """Refuse what is chosen anew on each training set, for a command that works on rows as they are."""
        if self.features in ("objects", "spatial"):
            raise InputError(f"{command} works on single pixels, so leave out --features {self.features}.")
        if self.band_count:
            raise InputError(
                f"{command} takes --bands as a list, not a count. `marginsift bands` prints such a list."
            )

    def settings(self) -> list[str]:
        """The items of `set`, each of the form NAME=VALUE."""
        return [
            item
            for text in ([self.set] if isinstance(self.set, str) else self.set)
            for item in text.split(",")
        ]


@dataclass(frozen=True, kw_only=True)
class PlainTrainOptions(TrainOptions):
    """Options of the commands that train the exact SVM alone."""

    classifier: Literal["svm"] = dataclasses.field(default="svm", init=False)
    bags: str | None = dataclasses.field(default=None, init=False)
    smoothing: None = dataclasses.field(default=None, init=False)
    max_support: None = dataclasses.field(default=None, init=False)
    exact: bool = dataclasses.field(default=True, init=False)


@dataclass(frozen=True, kw_only=True)
class SelectOptions(PlainTrainOptions):
    """Options of writing a selection.

    Parameters
    ----------
    method
        The selector: margin (default), bplsh, npps, svmkm, cbch, psc, lshis, drlsh, gasvm, masvm or random.
    """

    select: str | None = dataclasses.field(default=None, init=False)
    exact: bool = False
    method: str = "margin"

    def __post_init__(self) -> None:
        object.__setattr__(self, "select", self.method)
        super().__post_init__()
        self.need_fixed_rows("select")


@dataclass(frozen=True, kw_only=True)
class CleanupOptions(CommonOptions):
    """Options of cleaning up a map. In prediction each replaces the model's, and 0 turns it off.

    Parameters
    ----------
    opening
        Clean the map of whatever cannot hold a disc of this radius: metres if the scene has a CRS and
        otherwise pixels, or with its unit, such as 2px.
    closing
        Then fill the gaps in the foreground that cannot hold a disc of this radius.
    foreground
        The one class that is opened and closed. By default all classes are opened.
    majority
        Then give each pixel the commonest class in a square of this many pixels a side, such as 3.
    min_patch
        Then merge patches of fewer pixels than this into their largest neighbour.
    """

    opening: float | str | None = None
    closing: float | str | None = None
    foreground: str | None = None
    majority: int | None = None
    min_patch: int | None = None

    def radius(self, name: str) -> tuple[float, str]:
        """The option `name` as a length and its unit, which is 'm', 'px' or ''."""
        text = str(getattr(self, name)).strip()
        unit = "px" if text.endswith("px") else "m" if text.endswith("m") else ""
        with suppress(ValueError):
            if 0 <= (length := float(text.removesuffix(unit))) < math.inf:
                return length, unit
        raise InputError(f"--{name} must be a radius such as 0.5m or 2px, not {text!r}.")

    def refuse_cleanup(self, source: object) -> None:
        """Refuse these options for a table."""
        self.refuse(f"{source} is a table, which has no map to clean", *CleanupOptions.__annotations__)


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(CommonOptions):
    """Options of the commands that can use a cluster.

    Parameters
    ----------
    scheduler
        The address of a Dask scheduler, such as tcp://HOST:8786, whose workers share the job.
    """

    scheduler: str | None = None


@dataclass(frozen=True, kw_only=True)
class ModelOptions(ClusterOptions, CleanupOptions, TrainOptions):
    """Options of training a model, which stores the clean-up of its maps."""


@dataclass(frozen=True, kw_only=True)
class ResultOptions(CleanupOptions):
    """Options of the commands that write predictions.

    Parameters
    ----------
    probability
        Also write each class's probability: a second raster, or more columns.
    """

    probability: bool = False


@dataclass(frozen=True, kw_only=True)
class PredictOptions(ClusterOptions, ResultOptions, TableOptions):
    """Options of prediction.

    Parameters
    ----------
    force
        Map a scene, with its bands in the order given, even if their names or values are unlike training's.
    bags
        For a multi-instance model, a table's column of bags. Adds a column with each bag's class.
    range_file
        For a LIBSVM model, svm-scale's range file, or 'none'. By default, NAME.range beside the model.
    """

    force: bool = False
    bags: str | None = None
    range_file: Path | None = None


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions(NoTableOptions, ClusterOptions, ResultOptions, TrainOptions):
    """Options of training and mapping in one step."""
