"""Mapping a scene block by block, in memory that does not grow with the scene."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from marginsift.errors import Notify
from marginsift.features.class_blocks import NODATA, Block
from marginsift.io.grid import block_side, blocks
from marginsift.io.maps import create_map, create_raster
from marginsift.io.scene import Scene
from marginsift.model import Model
from marginsift.parallel import Progress, ProgressCallback
from marginsift.scenes.cleaning import Drafts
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

    Returns the number of pixels in each class, and a small copy of the image and the map. The map, the
    counts and the copy are cleaned up as the model says, and the probabilities are not.
    """
    grid, legend = scene.grid, model.legend
    n_classes, n_pixels, probability = len(legend.classes), grid.height * grid.width, len(paths) > 1
    side = model.layers.tile if model.layers else block_side(len(bands) + probability * n_classes)
    tile = min(side, 256)
    counts, preview, done = np.zeros(n_classes, np.int64), Preview(scene, bands), 0

    def within_block(size: int, step: Progress) -> None:
        if progress:
            progress(Progress("Mapping", (done + step.fraction * size) / n_pixels))

    def classified() -> Iterator[Block]:
        nonlocal done
        for window in blocks(grid.whole, side):
            values, features = read_features(scene, window, bands, model.layers)
            valid = ~np.isnan(features).any(axis=0)
            report = partial(within_block, valid.size)
            found, probabilities = model.classify(features[:, valid].T, probability, threads, report)
            indices = np.full(valid.shape, NODATA)
            indices[valid] = found
            if probability:
                layers = np.full((n_classes, *valid.shape), np.nan, np.float32)
                layers[:, valid] = probabilities.T
                chances.write(layers, window=window)
            preview.add_image(window, values)
            yield window.toslices(), indices
            report(Progress("Mapping", 1.0))
            done += valid.size

    with ExitStack() as stack:
        classes = stack.enter_context(
            create_map(paths[0], grid, legend.values, legend.names, legend.colours, tile)
        )
        # Position -1 is nodata.
        pixel_values = np.array([*legend.values, classes.nodata], classes.dtypes[0])
        if probability:
            chances = stack.enter_context(create_raster(paths[1], grid, n_classes, "float32", np.nan, tile))
            chances.descriptions = legend.names
        mapped = classified()
        if model.cleanup:
            drafts = stack.enter_context(Drafts(paths[0].parent, grid, n_classes, tile, progress))
            cleaned = model.cleanup.run(drafts.store(mapped), drafts.store)
            mapped = ((core, cleaned.read(core)) for core in cleaned.cores())
        for core, indices in mapped:
            window = Window.from_slices(*core)
            classes.write(pixel_values[indices], 1, window=window)
            counts += np.bincount(indices.ravel() - NODATA, minlength=n_classes + 1)[1:]
            preview.add(window, indices)

    if counts.sum() < n_pixels:
        notify(f"Nodata or masked, and so not mapped: {n_pixels - counts.sum():,} of {n_pixels:,} pixels.")
    return counts, preview
