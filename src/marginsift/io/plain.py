"""Uncompressed float32 rasters, for heights that are written fast or read again and again."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.errors import RasterioError

from marginsift.io.grid import Grid
from marginsift.io.raster import open_dataset


@contextmanager
def create_plain(path: Path, grid: Grid, count: int, tiled: bool = True) -> Iterator[Any]:
    """Open a GeoTIFF full of NaN for reading and writing, and check on closing that it is whole."""
    profile = {"driver": "GTiff", "dtype": "float32", "nodata": np.nan, "interleave": "band", "tiled": tiled}
    try:
        with open_dataset(path, "w+", count=count, **profile, **grid._asdict()) as dataset:
            yield dataset
        if path.stat().st_size < 4 * count * grid.height * grid.width:  # GDAL only logs a failure on closing.
            raise RasterioError
    except RasterioError as error:
        raise OSError(errno.EIO, "GDAL failed to write the raster") from error
