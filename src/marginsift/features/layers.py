"""Features that depend on a pixel's surroundings."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from marginsift.errors import InputError

Core = tuple[slice, slice]


class Layers(ABC):
    """A recipe that turns the bands of a scene into feature layers.

    A scene is cut into a fixed grid of squares of side `tile`, from its first pixel on. Each is computed
    from itself and `margin` pixels around it, so a map depends neither on memory nor on threads.

    A subclass is a frozen dataclass of JSON values and float64 arrays, which is what a model file
    stores. Its `__post_init__` raises ValueError for fields that do not fit together.
    """

    kind: ClassVar[str]
    """Its name in a model file and after `--features`."""
    n_inputs: int

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The name of each feature."""

    @property
    @abstractmethod
    def tile(self) -> int:
        """The side of a tile in pixels, a power of two."""

    @property
    @abstractmethod
    def margin(self) -> int:
        """The pixels read on each side of a tile."""

    def reduce(self, values: np.ndarray) -> np.ndarray:
        """A first step, pixel by pixel, after which a tile of many bands takes less memory."""
        return values

    @abstractmethod
    def compute(self, values: np.ndarray, core: Core) -> np.ndarray:
        """The features (features, rows, columns) of the `core` of reduced `values` (bands, rows, columns).

        NaN is nodata in both. Where `values` has no margin, the scene ends.
        """

    def around(self, top: int, left: int, height: int, width: int) -> tuple[Core, Core]:
        """What to read for the tile at a pixel of a scene of this size, and where the tile lies in that."""
        reads, cores = [], []
        for place, size in ((top, height), (left, width)):
            start = place - place % self.tile
            first = max(start - self.margin, 0)
            reads.append(slice(first, min(start + self.tile + self.margin, size)))
            cores.append(slice(start - first, min(start + self.tile, size) - first))
        return (reads[0], reads[1]), (cores[0], cores[1])

    def transform(self, cube: np.ndarray) -> np.ndarray:
        """The features (rows, columns, features) of an array (rows, columns, bands), with NaN as nodata."""
        if np.ndim(cube) != 3 or np.shape(cube)[2] != self.n_inputs:
            raise InputError(
                f"Give an array of shape (rows, columns, {self.n_inputs}), not {np.shape(cube)}."
            )
        height, width = cube.shape[:2]
        features = np.empty((height, width, len(self.names)))
        for top, left in self._corners(height, width):
            read, core = self.around(top, left, height, width)
            values = np.array(np.moveaxis(cube[read], 2, 0), np.float64, order="C")
            values[np.isinf(values)] = np.nan
            part = np.moveaxis(self.compute(self.reduce(values), core), 0, 2)
            features[top : top + self.tile, left : left + self.tile] = part
        return features

    def _corners(self, height: int, width: int) -> Iterator[tuple[int, int]]:
        return ((top, left) for top in range(0, height, self.tile) for left in range(0, width, self.tile))
