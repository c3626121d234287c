import errno
import os
import sys
from pathlib import Path

import pytest

from marginsift.errors import OutputError
from marginsift.io.files import staging


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), OutputError)],
)
def test_an_earlier_file_survives_a_fault(tmp_path, fault, raised):
    def write():
        with staging([output], overwrite=True) as scratch:
            (scratch / "a").write_text("half")
            raise fault

    output = tmp_path / "a"
    output.write_text("earlier")
    with pytest.raises(raised):
        write()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a", "earlier")]


def test_a_replaced_rasters_sidecars_go_with_it(tmp_path):
    for name in ("a.tif", "a.tif.ovr", "a.tif.aux.xml"):
        (tmp_path / name).write_text("old")
    with staging([tmp_path / "a.tif"], overwrite=True) as scratch:
        for name in ("a.tif", "a.tif.aux.xml"):
            (scratch / name).write_text("new")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        "a.tif": "new",
        "a.tif.aux.xml": "new",
    }


def test_a_link_to_an_input_is_no_output(tmp_path):
    (tmp_path / "a").write_text("data")
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    with (
        pytest.raises(OutputError, match="one of the inputs"),
        staging([tmp_path / "b"], [tmp_path / "a"], overwrite=True),
    ):
        pass


def replace_all(folder):
    with staging(
        [folder / "a.tif", folder / "a.html"], overwrite=True, outdated=[folder / "b.tif"]
    ) as scratch:
        for name in ("a.tif", "a.tif.aux.xml", "a.html"):
            (scratch / name).write_text("new")


def test_earlier_files_come_back_if_the_map_cannot_be_replaced(tmp_path, monkeypatch):
    """As on Windows, while another program has the map open."""

    def replace(self, target):
        if self.name == "a.tif":
            raise PermissionError(errno.EACCES, "in use")
        return os.replace(self, target)  # noqa: PTH105

    earlier = {name: name for name in ("a.tif", "a.tif.aux.xml", "a.tif.ovr", "b.tif")}
    for name in earlier:
        (tmp_path / name).write_text(name)
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(OutputError, match="in use"):
        replace_all(tmp_path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == earlier


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    def write():
        with staging([tmp_path / "a"], overwrite=False) as scratch:
            (scratch / "a").write_text("ours")
            (tmp_path / "a").write_text("theirs")

    with pytest.raises(OutputError, match="exists"):
        write()
    assert (tmp_path / "a").read_text() == "theirs"


@pytest.mark.skipif(sys.platform == "win32", reason="there, only age marks a scratch folder as abandoned")
def test_only_abandoned_scratch_folders_are_swept(tmp_path):
    with staging([tmp_path / "c"], overwrite=False) as running:
        (running / "c").write_text("draft")
        names = (
            running.name[:-8] + "12345678",
            ".marginsift-00000000-lastyear",
            ".marginsift-00000000-thisweek",
        )
        killed, old, elsewhere, foreign = folders = [
            tmp_path / name for name in (*names, ".marginsift-notes")
        ]
        for folder in folders:
            (folder / "part").mkdir(parents=True)
        for folder in (old, foreign, running):
            os.utime(folder, (0, 0))
        replace_all(tmp_path)
        assert {path for path in (killed, old, elsewhere, foreign, running) if path.exists()} == {
            elsewhere,
            foreign,
            running,
        }
