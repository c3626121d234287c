"""The options of `buildings`. The docstrings are the text of `--help`, so no numerical library is loaded."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from marginsift.errors import InputError, listing
from marginsift.options import ClassifyOptions, Nodata, PredictOptions

CELLS = (0.05, 5.0)
"""The least and the largest side of a pixel, in metres."""
WINDOWS = (3.0, 300.0)
"""The range of the terrain filter's largest window, in metres."""
_DEFAULTS = {
    "robust": {"scale": "standard", "opening": 0.25},
    "paper": {"scale": "minmax", "opening": 0.5},
}
METRES = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937, "cm": 0.01, "mm": 0.001}


@dataclasses.dataclass(frozen=True, kw_only=True)
class SiteOptions(PredictOptions):
    """Options of prediction, with the named inputs of a site whose buildings are to be mapped.

    Parameters
    ----------
    dsm
        For buildings: the surface model, a raster of heights.
    ortho
        For buildings: an image of the site.
    red
        The image's red band, by number from 1 or by name, if the file does not name it.
    nir
        Its near-infrared band.
    green
        Its green band, which stands in where there is no near-infrared.
    dtm
        For buildings: the terrain model. By default it is derived from the surface.
    lidar
        For buildings: a LAS or LAZ file that fills the DSM's gaps or stands in for it. Repeat it for tiles.
    height_unit
        The unit of all heights. By default, what each file declares, or else that of its coordinates.
    save_features
        Also write the building features and the terrain, as a raster beside the map.
    """

    dsm: Path | None = None
    ortho: Path | None = None
    red: str | None = None
    nir: str | None = None
    green: str | None = None
    dtm: Path | None = None
    lidar: Sequence[Path] = ()
    height_unit: Literal["m", "ft", "us-ft", "cm", "mm"] | None = None
    save_features: bool = False

    @property
    def clouds(self) -> list[Path]:
        """`lidar` as a list."""
        given: Any = self.lidar or ()
        return [Path(path) for path in (given if isinstance(given, list | tuple) else [given])]

    @property
    def site_paths(self) -> list[Path]:
        """The files of the site."""
        return [Path(path) for path in (self.dsm, *self.clouds, self.ortho, self.dtm) if path is not None]

    def refuse_site(self) -> None:
        """Refuse the inputs of a site, for a model that does not map buildings."""
        self.refuse("This model does not map buildings", *SiteOptions.__annotations__)

    def check_site(self) -> None:
        """Refuse inputs that make no site."""
        if self.dsm is None and not self.clouds:
            raise InputError("Mapping buildings needs heights. Give a surface model with --dsm, or --lidar.")
        if self.ortho is None:
            self.refuse("There is no --ortho", "red", "nir", "green")
        if self.height_unit not in (None, *METRES):
            raise InputError(f"--height-unit must be one of {listing(METRES)}, not {self.height_unit!r}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class BuildingOptions(ClassifyOptions, SiteOptions):
    """Options of mapping buildings.

    Parameters
    ----------
    labels
        Footprints as polygons, or a raster in which 0 is no building and nodata is unlabelled.
    area
        Polygons or a raster of where the labels are complete. By default, 10 m around the footprints' hull.
    max_pixels
        Train on a random sample of about this many labelled pixels, or on 'all'. By default, 50,000.
    cell
        The side of the map's pixels in metres. By default the DSM's, but at least 0.1.
    recipe
        The features: robust ones that carry over to other sites (default), or the paper's five, which are
        the default with --select bplsh.
    ruggedness
        The index among the paper's features. By default, riley.
    scale
        How features are scaled. By default standard, or minmax for the paper's.
    tune
        Tune C and gamma, as is done for the paper's features. That suits this site, and others less.
    c
        The SVM's penalty C. By default, 30,000 divided by the number of training pixels.
    gamma
        The RBF kernel's gamma, which applies after scaling. By default, 1 divided by the number of features.
    max_window
        The terrain filter's largest window in metres, above any building's short side. By default, 40.
    slope
        The terrain's rise over run, for that filter. By default, 0.3.
    opening
        The radius in metres of the disc that removes specks, or 0. By default 0.25, or 0.5 for the paper's.
    closing
        The radius in metres of a disc that then fills holes. By default, none.
    force
        Go on even if the bands look swapped, or the surface does not rest on the terrain.
    min_patch
        Remove patches and holes of fewer pixels. By default those below a square metre; none for the paper's.
    """

    field: str | None = dataclasses.field(default=None, init=False)
    unlabelled: Nodata = dataclasses.field(default=None, init=False)
    exclude: Sequence[str] = dataclasses.field(default=(), init=False)
    bad_bands: Sequence[str] = dataclasses.field(default=(), init=False)
    bands: str | None = dataclasses.field(default=None, init=False)
    groups: str | None = dataclasses.field(default=None, init=False)
    bags: str | None = dataclasses.field(default=None, init=False)
    classifier: Literal["svm"] = dataclasses.field(default="svm", init=False)
    features: Literal["bands"] = dataclasses.field(default="bands", init=False)
    smoothing: None = dataclasses.field(default=None, init=False)
    rgb: str | None = dataclasses.field(default=None, init=False)
    range_file: Path | None = dataclasses.field(default=None, init=False)
    scheduler: None = dataclasses.field(default=None, init=False)
    scale: Literal["standard", "minmax", "none"] | None = None  # type: ignore[assignment]
    foreground: str | None = dataclasses.field(default="1", init=False)
    area: Path | None = None
    max_pixels: int | Literal["all"] = 50_000
    cell: float | None = None
    recipe: Literal["robust", "paper"] | None = None
    ruggedness: Literal["riley", "wilson"] = "riley"
    tune: bool = False
    max_window: float = 40.0
    slope: float = 0.3

    def __post_init__(self) -> None:
        object.__setattr__(self, "recipe", self.recipe or ("paper" if self.select == "bplsh" else "robust"))
        for name, value in _DEFAULTS.get(str(self.recipe), _DEFAULTS["robust"]).items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)
        super().__post_init__()
        self.check_site()
        if self.labels is None:
            raise InputError("Training needs labels. Give footprints or a mask of buildings with --labels.")
        if self.recipe not in ("robust", "paper") or self.ruggedness not in ("riley", "wilson"):
            raise InputError("--recipe must be robust or paper, and --ruggedness riley or wilson.")
        if self.recipe != "paper":
            self.refuse("--recipe is not paper", "ruggedness")
        if self.max_pixels != "all" and not (isinstance(self.max_pixels, int) and self.max_pixels >= 1000):
            raise InputError(f"--max-pixels must be at least 1000, or 'all', not {self.max_pixels}.")
        ranges = {"cell": CELLS, "max_window": WINDOWS, "slope": (0, 10)}
        for name, (least, most) in ranges.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} must lie between {least:g} and {most:g}, not {value}.")
