"""A small copy of the image and the map, gathered while the blocks pass."""

from collections.abc import Sequence

import numpy as np
from rasterio.windows import Window

from marginsift.io.names import describe
from marginsift.io.scene import Scene

_LONGEST_SIDE = 900


class Preview:
    """Every so many pixels of three bands (`image`) and of the class indices (`classes`, -1 for nodata)."""

    def __init__(self, scene: Scene, bands: Sequence[int]) -> None:
        height, width = scene.grid.height, scene.grid.width
        self._step = -(-max(height, width) // _LONGEST_SIDE)
        self._shown = _shown_bands(len(bands), scene.is_colour)
        self.band_names = [describe(scene.names, bands[position]) for position in self._shown]
        self.classes = np.full((-(-height // self._step), -(-width // self._step)), -1, np.int32)
        self.image = np.full((3, *self.classes.shape), np.nan, np.float32)

    def add(self, window: Window, classes: np.ndarray) -> None:
        """Take in a block of the map."""
        self._copy(window, classes, self.classes)

    def add_image(self, window: Window, values: np.ndarray) -> None:
        """Take in a block of the bands."""
        for band, layer in zip(self._shown, self.image, strict=True):
            self._copy(window, values[band], layer)

    def _copy(self, window: Window, block: np.ndarray, target: np.ndarray) -> None:
        step = self._step
        taken = np.s_[-window.row_off % step :: step, -window.col_off % step :: step]
        (top, bottom), (left, right) = -(-np.array(window.toranges()) // step)
        target[top:bottom, left:right] = block[taken]


def _shown_bands(count: int, is_colour: bool) -> list[int]:
    """The bands to show as red, green and blue, going by how sensors usually order theirs."""
    if count < 3:
        return [0, 0, 0]
    if is_colour:
        return [0, 1, 2]
    if count >= 20:
        return [count // 4, count // 7, count // 12]
    return [3, 2, 1] if count > 8 else [2, 1, 0]
