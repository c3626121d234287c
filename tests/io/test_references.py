"""Files that refer to other files: those are never overwritten, and no server is asked unless allowed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely
from geodata import image, in_plots, plots, sample, write_array, write_raster, write_vectors, write_vrt

from marginsift.errors import InputError, OutputError
from marginsift.io.files import staging

# A process of its own, as GDAL may hold Python's lock while it waits for an answer.
SERVER = """
import http.server, sys
class Handler(http.server.SimpleHTTPRequestHandler):
    def log_request(self, *_):
        with open(sys.argv[1], "a") as log: print(self.path, file=log)
    def log_message(self, *_): pass
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    write_raster("scene.tif", image())
    write_vectors("plots.shp", plots())


@pytest.fixture
def address(_in_a_folder):
    """That of a server on this machine for the test's folder. It lists requests in requests.log."""
    with subprocess.Popen([sys.executable, "-c", SERVER, "requests.log"], stdout=subprocess.PIPE) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


def write_vector_vrt(path, source):
    Path(path).write_text(
        f'<OGRVRTDataSource><OGRVRTLayer name="plots"><SrcDataSource relativeToVRT="1">{source}'
        "</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>"
    )
    return Path(path)


def test_a_vrt_of_a_vrt_is_read():
    write_vrt("inner.vrt", "scene.tif")
    samples, _ = sample(write_vrt("outer.vrt", "inner.vrt"), write_vector_vrt("plots.vrt", "plots.shp"))
    np.testing.assert_array_equal(samples.X, image()[:, in_plots()].T)


def test_a_vrt_whose_source_is_missing_truncated_or_itself_is_refused():
    cube = write_raster("cube.img", image(), driver="ENVI")
    os.truncate(cube, 9000)
    for source, message in (("gone.tif", "gone.tif"), (cube, "cube.img is truncated"), ("a.vrt", "a.vrt")):
        with pytest.raises(InputError, match=message):
            sample(write_vrt("a.vrt", source), Path("plots.shp"))


@pytest.mark.parametrize(
    ("given", "part"),
    [
        ("deep/outer.vrt", "scene.tif"),
        ("deep/outer.vrt", "inner.vrt"),
        ("cube.hdr", "cube.img"),
        ("cube.img", "cube.hdr"),
        ("cube.vrt", "cube.hdr"),
        ("plots.shp", "plots.dbf"),
        ("plots.vrt", "plots.shx"),
        ("cube.mat:cube", "cube.mat"),
    ],
)
def test_no_part_of_an_input_is_an_output(given, part):
    Path("deep").mkdir()
    write_vrt("deep/outer.vrt", ".." / write_vrt("inner.vrt", "scene.tif"))
    write_vrt("cube.vrt", write_raster("cube.img", image(), driver="ENVI"))
    write_vector_vrt("plots.vrt", "plots.shp")
    write_array("cube", "v5", cube=image())
    with (
        pytest.raises(OutputError, match="one of the inputs"),
        staging([Path(part)], [given], overwrite=True),
    ):
        pass


def test_old_probabilities_stay_if_a_vrt_draws_on_them():
    Path("map.tif").write_text("earlier")
    inputs, outdated = [write_vrt("a.vrt", "scene.tif")], [Path("scene.tif")]
    with staging([Path("map.tif")], inputs, overwrite=True, outdated=outdated) as scratch:
        (scratch / "map.tif").write_text("new")
    assert Path("scene.tif").exists()


def test_no_server_is_asked(address):
    scene, labels = Path("scene.tif"), Path("plots.shp")
    Path("tiles.xml").write_text(
        f'<GDAL_WMS><Service name="TMS"><ServerUrl>{address}/${{z}}/${{x}}/${{y}}.png</ServerUrl></Service>'
        "</GDAL_WMS>"
    )
    remote = [
        write_vrt("a.vrt", f"/vsicurl/{address}/scene.tif"),
        write_vrt("b.vrt", f"{address}/scene.tif"),
        write_vrt("c.vrt", "a.vrt"),
        write_vrt("d.vrt", "tiles.xml"),
        Path("tiles.xml"),
    ]
    for path in remote:
        for images, marks in ((path, labels), (scene, path)):
            with pytest.raises(InputError, match="from a network"):
                sample(images, marks)
    with pytest.raises(InputError, match="from a network"):
        sample(scene, labels, mask=write_vector_vrt("e.vrt", f"/vsicurl/{address}/plots.shp"))

    # These two name the server where only GDAL looks.
    for source in (f"/vsicurl/{address}/scene.tif", f"{address}/scene.tif"):
        index = write_vectors(
            "index.gti.gpkg", [(shapely.box(500_000, 0, 500_600, 5e6), source)], field="location"
        )
        with pytest.raises(InputError):
            sample(index, labels)
    features = [
        {"type": "Feature", "geometry": shapely.geometry.mapping(shape), "properties": {"class": name}}
        for shape, name in plots()
    ]
    crs = {"type": "link", "properties": {"href": f"{address}/plots.prj"}}
    Path("a.geojson").write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))
    assert len(sample(scene, Path("a.geojson"))[0].y) == 240
    assert not Path("requests.log").exists()


def test_a_server_is_asked_once_that_is_allowed(address, monkeypatch):
    monkeypatch.setenv("MARGINSIFT_ALLOW_NETWORK", "1")
    samples, _ = sample(write_vrt("a.vrt", f"/vsicurl/{address}/scene.tif"), Path("plots.shp"))
    np.testing.assert_array_equal(samples.X, image()[:, in_plots()].T)
    assert "/scene.tif" in Path("requests.log").read_text()
