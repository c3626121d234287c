"""Features that tell roofs from ground and trees, made of heights and a vegetation index."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from marginsift.building_options import CELLS, WINDOWS
from marginsift.features.layers import Core, Layers
from marginsift.features.relief import RELIEF_NAMES, RUGGEDNESS, fill_nearest, local_mean, relief, roughness

_INDICES = {None: [], "nir": ["ndvi"], "green": ["green-red index"]}
_PLANES = (0.6, 1.2)  # metres from a pixel to the edge of the squares that planes are fitted to
_SURROUNDINGS = 1.5
_ROOF_HEIGHT = 4.0
_TALL = 1.5


def normalised_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(first - second) / (first + second) within -1 to 1, and 0 where the sum is 0."""
    total = np.add(first, second, dtype=np.float64)
    difference = np.subtract(first, second, dtype=np.float64)
    return np.divide(difference, total, out=np.zeros_like(total), where=total != 0).clip(-1, 1)


@dataclass(frozen=True)
class Buildings(Layers):
    """The features of building extraction.

    Its bands are the height above ground, then `leaf_band` and red if there is an image, then the
    surface's height. Heights are in metres.

    Parameters
    ----------
    cell : float
        The side of a pixel in metres.
    leaf_band : {'nir', 'green', None}
        The band that the vegetation index sets against red.
    recipe : {'robust', 'paper'}
        Features at scales in metres, which carry over to other sites, or the paper's five.
    ruggedness : {'riley', 'wilson'}
        The index in the paper's recipe.
    max_window, slope : float
        The settings of `terrain`, for sites that come without one.

    References
    ----------
    M. Aslani, S. Seipel (2021), "Efficient and decision boundary aware instance selection for support
    vector machines", section 6.

    Examples
    --------
    >>> height = np.zeros((40, 40))
    >>> height[10:30, 10:30] = 6
    >>> layers = Buildings(0.5, recipe="paper")
    >>> dict(zip(layers.names, layers.transform(np.dstack([height, height + 100]))[20, 20].tolist()))
    {'ndsm': 6.0, 'gradient': 0.0, 'laplacian': 0.0, 'ruggedness': 0.0}
    """

    kind: ClassVar[str] = "buildings"
    cell: float
    leaf_band: str | None = None
    recipe: str = "robust"
    ruggedness: str = "riley"
    max_window: float = 40.0
    slope: float = 0.3

    def __post_init__(self) -> None:
        for value, (least, most) in ((self.cell, CELLS), (self.max_window, WINDOWS), (self.slope, (0, 10))):
            if not (isinstance(value, int | float) and least <= value <= most):
                raise ValueError("the cell size or a setting of the terrain is out of range")
        if self.leaf_band not in _INDICES or self.ruggedness not in RUGGEDNESS:
            raise ValueError("the vegetation or ruggedness index is unknown")
        if self.recipe not in ("robust", "paper"):
            raise ValueError("the recipe of the building features is unknown")
        object.__setattr__(self, "n_inputs", 4 if self.leaf_band else 2)

    @property
    def names(self) -> list[str]:
        index = _INDICES[self.leaf_band]
        if self.recipe == "paper":
            return ["ndsm", *RELIEF_NAMES, *index]
        return ["height", "fine roughness", "coarse roughness", "tall share", *index]

    @property
    def tile(self) -> int:
        return 512

    @property
    def margin(self) -> int:
        return 3 * self._reach

    @property
    def _reach(self) -> int:
        return 1 if self.recipe == "paper" else 2 * self._cells(_PLANES[-1]) + 2 * self._cells(_SURROUNDINGS)

    def _cells(self, metres: float) -> int:
        return max(1, round(metres / self.cell))

    def compute(self, values: np.ndarray, core: Core) -> np.ndarray:
        is_empty = np.isnan(values[:, *core]).any(axis=0)
        if is_empty.all():
            return np.full((len(self.names), *is_empty.shape), np.nan)
        bands = [values[0], values[-1]] + ([normalised_difference(*values[1:3])] if self.leaf_band else [])
        height, surface, *index = (np.nan_to_num(fill_nearest(band, 1.5 * self._reach)) for band in bands)
        if self.recipe == "paper":
            layers = [height.clip(0), *relief(surface, self.cell, self.ruggedness), *index]
        else:
            layers = self._robust(height, surface, index)
        features = np.array([layer[core] for layer in layers], np.float64)
        features[:, is_empty] = np.nan
        return features

    def _robust(self, height: np.ndarray, surface: np.ndarray, index: list[np.ndarray]) -> list[np.ndarray]:
        from scipy.ndimage import minimum_filter

        layers = [height.clip(0, _ROOF_HEIGHT)]
        for radius in map(self._cells, _PLANES):
            best = minimum_filter(roughness(surface, radius), 2 * radius + 3, mode="nearest")
            layers.append(np.log(best.clip(0.05, 1)))
        around = self._cells(_SURROUNDINGS)
        layers.append(local_mean((height - _TALL + 0.5).clip(0, 1), around))
        return layers + [local_mean(band, around) for band in index]
