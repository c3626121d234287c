"""When the commands take a compact model, and how tuning grows. The limits are lowered to keep this quick."""

import numpy as np
import pandas as pd
import pytest
from geodata import FIXED, read_raster, truth
from sklearn.datasets import make_moons

import marginsift
from marginsift import workflows
from marginsift.workflows import budgeting


def table(path, X, y):
    pd.DataFrame(X, columns=["u", "v"]).assign(label=y).to_parquet(path)
    return path


@pytest.fixture
def lowered(monkeypatch):
    monkeypatch.setattr(budgeting, "MOST_TRAINING_WORK", 2e6)
    monkeypatch.setattr(budgeting, "SIZES", (6, 24))


def test_max_support_limits_the_model(command):
    arguments = ("scene.tif", "--labels", "plots.gpkg", "--max-support", 4, "--probability")
    summary = command.json("classify", *arguments, "-o", "map.tif")
    assert (summary["n_support"], summary["max_support"]) == (4, 4)
    np.testing.assert_array_equal(read_raster("map.tif")[0], truth() + 1)


def test_a_large_noisy_job_gets_a_compact_model_unless_it_is_to_be_exact(tmp_path, lowered):
    rows = table(tmp_path / "rows.parquet", *make_moons(6000, noise=0.4, random_state=0))
    compact = workflows.train(rows, tmp_path / "compact.msift", **FIXED)
    exact = workflows.train(rows, tmp_path / "exact.msift", exact=True, **FIXED)
    assert compact.model.size["n_support"] <= 24 < 1000 < exact.model.size["n_support"]
    assert compact.overall_accuracy > exact.overall_accuracy - 0.01
    assert marginsift.load(tmp_path / "compact.msift").training["accuracy_cost"] <= 0.01
    assert "held-out samples" in compact.notices[-1]
    assert "--exact" in compact.notices[-1]


def test_a_compact_model_that_would_cost_too_much_is_not_taken(tmp_path, lowered):
    X = np.random.default_rng(0).random((6000, 2))
    rows = table(tmp_path / "rows.parquet", X, (X * 8).astype(int).sum(axis=1) % 2)
    result = workflows.train(rows, tmp_path / "m.msift", c=10, gamma=10)
    assert "max_support" not in result.model.training
    assert 1000 < result.model.training["n_trained"] < 6000
    assert "sample of" in result.notices[-1]


def test_a_large_map_gets_a_compact_model(monkeypatch):
    monkeypatch.setattr(budgeting, "SIZES", (24,))
    X, y = make_moons(3000, noise=0.4, random_state=0)
    settings = {"C": 1, "gamma": 1, "class_weight": None, "random_state": 0}
    small, large = (budgeting.choose_budget(X, y, np.arange(3000), 3000, n, settings) for n in (10**6, 10**9))
    assert (small.max_support, large.max_support) == (None, 24)


def test_tuning_follows_gamma_as_the_sample_grows(monkeypatch):
    monkeypatch.setattr(budgeting, "_WHOLLY_TUNED_ROWS", 300)
    monkeypatch.setattr(budgeting, "_FIRST_TUNING_ROWS", 300)
    X = np.random.default_rng(0).random((5000, 2))
    y = (X * 9).astype(int).sum(axis=1) % 2

    def score(work):
        monkeypatch.setattr(budgeting, "_TUNING_WORK", work)
        given, settings = {"C": 4, "gamma": None}, {"random_state": 0}
        best = budgeting.tune_on_growing_samples(X[:3000], y[:3000], np.arange(3000), given, settings)
        assert best["C"] == 4
        return marginsift.SVC(**best).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:])

    assert score(1e9) > score(0) + 0.01


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--max-support", 9, "--exact"), "--exact has no use"),
        (("--max-support", 9, "--classifier", "c45"), "--max-support has no use"),
        (("--max-support", 10**6), "between 2 and 5,000"),
        (("--max-support", 2), "at least 3"),
    ],
)
def test_refusals(command, options, cause):
    assert command("train", "scene.tif", "--labels", "plots.gpkg", *options, "-o", "m.msift") == 1
    assert cause in command.err
