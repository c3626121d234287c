"""Mapping a scene block by block, in memory that does not grow with the scene."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from marginsift.errors import Notify
from marginsift.io.grid import block_side, blocks
from marginsift.io.maps import create_map, create_raster
from marginsift.io.scene import Scene
from marginsift.model import Model
from marginsift.parallel import Progress, ProgressCallback
from marginsift.scenes.preview import Preview
from marginsift.scenes.tiles import read_features


def map_scene(
    model: Model,
    scene: Scene,
    bands: Sequence[int],
    paths: Sequence[Path],
    threads: int,
    progress: ProgressCallback | None,
    notify: Notify,
) -> tuple[np.ndarray, Preview]:
    """Write the map, and the probabilities if there is a second path.

    Returns the number of pixels in each class, and a small copy of the image and the map.
    """
    grid, legend = scene.grid, model.legend
    n_classes, n_pixels, probability = len(legend.classes), grid.height * grid.width, len(paths) > 1
    side = model.layers.tile if model.layers else block_side(len(bands) + probability * n_classes)
    tile = min(side, 256)
    counts, preview, done = np.zeros(n_classes, np.int64), Preview(scene, bands), 0

    def within_block(step: Progress) -> None:
        if progress:
            progress(Progress("Mapping", (done + step.fraction * window.height * window.width) / n_pixels))

    with ExitStack() as stack:
        classes = stack.enter_context(
            create_map(paths[0], grid, legend.values, legend.names, legend.colours, tile)
        )
        # Position -1 is nodata.
        pixel_values = np.array([*legend.values, classes.nodata], classes.dtypes[0])
        if probability:
            chances = stack.enter_context(create_raster(paths[1], grid, n_classes, "float32", np.nan, tile))
            chances.descriptions = legend.names
        for window in blocks(grid.whole, side):
            values, features = read_features(scene, window, bands, model.layers)
            valid = ~np.isnan(features).any(axis=0)
            found, probabilities = model.classify(features[:, valid].T, probability, threads, within_block)
            indices = np.full(valid.shape, -1)
            indices[valid] = found
            classes.write(pixel_values[indices], 1, window=window)
            if probability:
                layers = np.full((n_classes, *valid.shape), np.nan, np.float32)
                layers[:, valid] = probabilities.T
                chances.write(layers, window=window)
            counts += np.bincount(found, minlength=n_classes)
            preview.add(window, values, indices)
            within_block(Progress("Mapping", 1.0))
            done += valid.size

    if counts.sum() < n_pixels:
        notify(f"Nodata or masked, and so not mapped: {n_pixels - counts.sum():,} of {n_pixels:,} pixels.")
    return counts, preview
