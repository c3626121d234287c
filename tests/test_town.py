"""The generated town is what other tests take it for."""

import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio.features import rasterize
from town import make_town


def test_files_hold_the_town_and_footprints_lie_nearly_on_its_roofs(tmp_path):
    town = make_town((300, 700), 0.25, seed=3, displacement=0.2)
    layers, files = town.layers(), make_town((300, 700), 0.25, seed=3, displacement=0.2).write(tmp_path)
    for layer, path in zip(layers, files, strict=False):
        with rasterio.open(path) as raster:
            np.testing.assert_array_equal(raster.read().squeeze(), layer)

    shapes = shapely.from_wkb(pyogrio.raw.read(files.footprints)[2])
    labels, is_roof = rasterize(shapes, layers.dsm.shape, transform=town.grid.transform), layers.roofs == 1
    assert 0.001 < (labels != is_roof).mean() < 0.02
    is_tall = layers.dsm - layers.dtm > 2
    assert is_tall[is_roof].mean() > 0.98
    red, *_, nir = layers.ortho.astype(float)
    assert np.median((nir / red)[is_tall & ~is_roof]) > 2 > np.median((nir / red)[is_roof])
