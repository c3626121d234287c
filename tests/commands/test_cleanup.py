"""Clean-up through the commands and the model file."""

from pathlib import Path

import numpy as np
import pytest
from geodata import FIXED, SPECTRA, image, read_raster, table_rows, write_csv, write_raster
from model_files import rewritten

from marginsift import load, workflows
from marginsift.errors import InputError, ModelFileError
from marginsift.features.cleanup import Cleanup
from marginsift.scenes import mapping

TRAINING = ("--labels", "plots.gpkg", "--c", 10, "--gamma", 0.5)


def speckled(path, repeats=(1, 1), **profile):
    """The scene with specks of other classes, and a hole of nodata."""
    values, random = np.tile(image(), (1, *repeats)), np.random.default_rng(0)
    specks = random.random(values.shape[1:]) < 0.1
    values[:, specks] = SPECTRA[random.integers(3, size=specks.sum())].T
    values[:, 20:23, 8:30] = 0
    return write_raster(path, values, nodata=0, **profile)


def indices(path):
    return np.array(read_raster(path)[0], int) - 1


def test_a_stored_cleanup_is_that_of_the_whole_map_and_can_be_changed(command):
    steps = ("--opening", 20, "--closing", "1px", "--foreground", "Urban", "--majority", 3, "--min-patch", 30)
    result = command.json("train", "scene.tif", *TRAINING, *steps, "-o", "a.msift")
    stored = Cleanup(opening=2, closing=1, majority=3, min_patch=30, foreground=1)
    assert load("a.msift").cleanup == stored == Cleanup(**result["cleanup"])
    assert result["accuracy_is_before_cleanup"]
    assert "--opening 20 m is a 2-pixel radius, with pixels of 10 m." in result["notices"]

    predict = ("predict", "a.msift", speckled("new.tif", (1, 30)))
    off = ("--opening", 0, "--closing", 0, "--majority", 0, "--min-patch", 0)
    assert "cleanup" not in command.json(*predict, *off, "-o", "raw.tif")
    result = command.json(*predict, "--probability", "-o", "clean.tif")
    raw, clean = indices("raw.tif"), indices("clean.tif")
    assert raw.shape[1] > 1024
    assert (raw != clean).mean() > 0.03
    np.testing.assert_array_equal(clean, stored.apply(raw, side=4096))
    assert result["n_predicted"] == np.bincount(clean[clean >= 0]).tolist()
    assert (read_raster("clean_probability.tif").argmax(axis=0) == raw)[raw >= 0].all()

    assert command(*predict, *off[:4], "--majority", 5, "-o", "other.png") == 0
    np.testing.assert_array_equal(indices("other.png"), Cleanup(majority=5, min_patch=30).apply(raw))
    assert not [path for path in Path().iterdir() if path.is_dir()]


def test_the_report_shows_the_cleaned_map_and_says_when_accuracy_was_measured(command, monkeypatch):
    previews = []
    monkeypatch.setattr(
        mapping, "Preview", lambda *parts, make=mapping.Preview: previews.append(make(*parts)) or previews[0]
    )
    assert command("classify", speckled("new.tif"), *TRAINING, "--majority", 3, "-o", "map.tif") == 0
    np.testing.assert_array_equal(previews[0].classes, indices("map.tif"))
    assert "before the clean-up (majority of 3 x 3 pixels)" in command.out
    page = Path("map.html").read_text("utf-8")
    assert "before the map's clean-up: majority of 3 x 3 pixels" in page
    assert "--majority 3" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opening": "wide"}, "a radius such as"),
        ({"opening": -1}, "a radius such as"),
        ({"opening": "nan"}, "a radius such as"),
        ({"opening": 5000}, "5000 m is 500 pixels, and the most is 100"),
        ({"closing": 10}, "--foreground: one of forest, urban, water"),
        ({"opening": 10, "foreground": "roof"}, "'roof' is no class"),
        ({"foreground": "urban"}, "--foreground has no use"),
        ({"majority": 2}, "Give 3, 5, 7"),
    ],
)
def test_impossible_settings_are_refused(command, options, message):
    with pytest.raises(InputError, match=message):
        workflows.train("scene.tif", "a.msift", labels="plots.gpkg", **FIXED, **options)


def test_a_bare_radius_is_in_metres_only_with_a_crs(command):
    model = workflows.train("scene.tif", "a.msift", labels="plots.gpkg", **FIXED).model

    def radius(opening, **profile):
        scene = write_raster("new.tif", image(), **profile)
        return workflows.predict(
            model, scene, "map.tif", opening=opening, overwrite=True
        ).model.cleanup.opening

    assert [radius(3), radius("30m"), radius("3px"), radius(3, crs=None)] == [1, 3, 3, 3]
    assert radius(30, crs="EPSG:2264") == 10
    with pytest.raises(InputError, match="no CRS"):
        radius("3m", crs=None)


def test_a_table_has_no_map_to_clean(command):
    write_csv("rows.csv", table_rows())
    with pytest.raises(InputError, match="--min-patch has no use"):
        workflows.train("rows.csv", "a.msift", min_patch=5, **FIXED)
    workflows.train("rows.csv", "a.msift", **FIXED)
    assert b"cleanup" not in Path("a.msift").read_bytes()
    with pytest.raises(InputError, match="--majority has no use"):
        workflows.predict("a.msift", "rows.csv", "out.csv", majority=3)


@pytest.mark.parametrize("change", [{"opening": 10**6}, {"foreground": 3}, {"majority": "3"}, {"sieve": 1}])
def test_a_damaged_cleanup_is_refused(command, tmp_path, change):
    workflows.train("scene.tif", "a.msift", labels="plots.gpkg", majority=3, **FIXED)
    with pytest.raises(ModelFileError):
        load(
            rewritten("a.msift", tmp_path, lambda manifest, _: manifest["cleanup"]["settings"].update(change))
        )
