"""What the classifier sees in a window of a scene: its bands, or layers made from them."""

from collections.abc import Sequence

import numpy as np
from rasterio.windows import Window

from marginsift.features.layers import Layers
from marginsift.io.scene import Scene


def read_features(
    scene: Scene, window: Window, bands: Sequence[int], layers: Layers | None
) -> tuple[np.ndarray, np.ndarray]:
    """The bands and the features of a window, each (layers, rows, columns) with NaN for nodata.

    With `layers`, the window must lie within one of their tiles.
    """
    if layers is None:
        values = scene.read(window, bands)
        return values, values
    read, core = layers.around(window.row_off, window.col_off, scene.grid.height, scene.grid.width)
    values = scene.read(Window.from_slices(*read), bands)
    top, left = window.row_off % layers.tile, window.col_off % layers.tile
    part = np.s_[:, top : top + window.height, left : left + window.width]
    return values[:, *core][part], layers.compute(values, core)[part]
