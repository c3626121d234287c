import doctest

import numpy as np
import pytest
from scipy import ndimage

from marginsift.errors import InputError
from marginsift.features import objects as module
from marginsift.features.objects import Objects


def fitted(cube):
    rows = cube.reshape(-1, cube.shape[2])
    return Objects.fit(rows[np.isfinite(rows).all(axis=1)])


def texture(shape, sigma, n_bands=3):
    noise = np.random.default_rng(0).normal(size=(*shape, n_bands))
    return ndimage.gaussian_filter(noise, (sigma, sigma, 0)) * 10.0 ** np.arange(n_bands)


def plain_relief(cube):
    """Sobel responses of bands scaled to [0, 1], where a missing neighbour takes the centre's value."""
    scaled = cube / (np.nanmax(cube, axis=(0, 1)) - np.nanmin(cube, axis=(0, 1)))
    padded = np.pad(scaled, ((1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1))
    windows = np.where(np.isnan(windows), scaled[..., None, None], windows)
    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    return np.sqrt(sum(np.square((windows * each).sum(axis=(3, 4))).sum(axis=2) for each in (sobel, sobel.T)))


@pytest.mark.parametrize("holes", [False, True])
def test_objects_are_the_basins_of_a_flooded_relief(holes):
    watershed = pytest.importorskip("skimage.segmentation").watershed
    cube = texture((70, 90), 1.5)
    if holes:
        cube[20:30, 40:70] = cube[50, 50] = np.nan
    valid = np.isfinite(cube).all(axis=2)
    basins = watershed(np.where(valid, plain_relief(cube), 1e9), connectivity=2, mask=valid)
    numbers = fitted(cube).numbers(cube)
    assert np.array_equal(numbers >= 0, valid)
    assert (
        len(set(zip(basins[valid], numbers[valid], strict=True))) == basins.max() == numbers.max() + 1 > 100
    )
    means = np.stack([ndimage.mean(band, basins, basins) for band in np.moveaxis(cube, 2, 0)], axis=2)
    assert np.allclose(fitted(cube).transform(cube), means, equal_nan=True)


def awkward_scenes():
    shape = (150, 170)
    rows, columns = np.indices(shape)
    yield "texture", texture(shape, 1)
    yield "wide basins", texture(shape, 25)
    yield "terraces", np.round(texture(shape, 9, 1) * 60)
    yield "even slope", (3.0 * rows + columns)[..., None]
    yield "long valleys", ((columns % 45 - 22.0) ** 2 + rows**2 / 300)[..., None]
    holes = texture(shape, 4)
    holes[60:130, :70], holes[(rows * 7 + columns) % 31 == 0, 1] = np.nan, np.inf
    yield "nodata", holes


@pytest.mark.parametrize("cube", [pytest.param(cube, id=name) for name, cube in awkward_scenes()])
def test_tiles_give_the_bits_of_the_whole_scene(cube, monkeypatch):
    objects = fitted(cube)
    whole, numbers = objects.transform(cube), objects.numbers(cube)
    monkeypatch.setattr(Objects, "tile", 32)
    assert np.array_equal(objects.transform(cube), whole, equal_nan=True)
    valid = np.isfinite(cube).all(axis=2)
    assert np.array_equal(np.isfinite(whole), np.broadcast_to(valid[..., None], cube.shape))
    assert np.allclose(whole[valid, 0], ndimage.mean(cube[..., 0], numbers, numbers[valid]))
    assert len(np.unique(np.column_stack((numbers[valid], whole[valid])), axis=0)) == numbers.max() + 1
    for number, box in enumerate(ndimage.find_objects(numbers + 1)):
        assert ndimage.label(numbers[box] == number, np.ones((3, 3)))[1] == 1


def test_large_flats_keep_their_values_in_few_objects():
    cube = np.full((600, 540, 2), 0.1)
    cube[100:570, 203:], cube[300:, :203] = (0.7, 0.1), (0.3, 0.1)
    objects = fitted(cube)
    assert np.array_equal(objects.transform(cube), cube)
    assert objects.numbers(cube).max() < cube[..., 0].size / 150


def test_a_border_of_nodata_changes_nothing():
    cube = texture((40, 50), 1)
    padded = np.pad(cube, ((3, 5), (7, 1), (0, 0)), constant_values=np.nan)
    assert np.array_equal(fitted(cube).transform(padded)[3:-5, 7:-1], fitted(cube).transform(cube))


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2)])
def test_tiny_and_empty_scenes(shape):
    objects, cube = Objects(3, np.ones(3)), texture(shape, 0)
    assert np.allclose(objects.transform(cube).mean(axis=(0, 1)), cube.mean(axis=(0, 1)))
    assert np.isnan(objects.transform(cube * np.nan)).all()


def test_what_does_not_fit_is_refused():
    for n_inputs, weights in [(2, [1.0]), (0, []), (1.0, [1.0]), (1, [-1.0]), (1, [np.inf])]:
        with pytest.raises(ValueError, match="weight"):
            Objects(n_inputs, np.array(weights))
    with pytest.raises(InputError, match="without nodata"):
        Objects.fit(np.full((2, 2), np.nan))
    with pytest.raises(InputError, match="need 3 bands"):
        Objects(3, np.ones(3)).numbers(np.ones((4, 4, 2)))


def test_the_example():
    assert doctest.testmod(module) == (0, 3)
