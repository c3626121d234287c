"""A file of each kind of model, written once in format 1: every later version must read it."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from marginsift import load
from marginsift.model.file import _KINDS

FOLDER = Path(__file__).parent
STORED = json.loads((FOLDER / "format-1-kinds.json").read_text())


def scene():
    """A tall block and a low one on a slope, with a ripple and a gap. No random generator is involved."""
    rows, columns, bands = np.ogrid[:12, :16, :8]
    blocks = 6 * ((abs(rows - 4) < 3) & (abs(columns - 4) < 4)) + 3 * ((rows > 6) & (columns > 9))
    cube = 2 + blocks * (1 + bands % 3) / 2 + columns / 8 + np.sin(rows * 5 + columns * (2 + bands))
    cube[11, 0] = np.nan
    return cube


def answers(model):
    """The map as a row of class numbers for each line, and the class sums of the probabilities."""
    cube = scene()[..., : len(model.inputs.names)]
    labels = model.predict_image(cube)
    marks = np.where(labels.mask, ".", model.classes_.searchsorted(labels.data).astype(str))
    found = {"classes": model.classes_.tolist(), "map": list(map("".join, marks))}
    if model.training.get("classifier") == "mi-svm":
        return found, []
    features = (model.layers.transform(cube) if model.layers else cube)[~labels.mask]
    return found, model.classify(features, True, 1)[1].sum(axis=0).tolist()


@pytest.mark.parametrize("kind", STORED)
def test_a_file_of_format_1_predicts_as_it_did(kind):
    found, sums = answers(load(FOLDER / f"format-1-{kind}.msift"))
    assert found == {key: STORED[kind][key] for key in found}
    np.testing.assert_allclose(sums, STORED[kind]["probability_sums"], atol=0.02)


def test_every_kind_has_a_file():
    manifests = "".join(zipfile.Path(path, "model.json").read_text() for path in FOLDER.glob("*.msift"))
    assert [kind for kinds in _KINDS.values() for kind in kinds if f'"kind": "{kind}"' not in manifests] == []
