"""Any model survives its file, and no damaged file gets more than a clear refusal."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest
from model_files import npy, rewritten
from model_samples import sample_models, survive_libsvm_files, survive_model_files
from oracles import blobs

from marginsift import SVC, C45Classifier, Model, load, save
from marginsift.errors import ModelFileError
from marginsift.model.file import _KINDS
from marginsift.model.scaling import Scaling


@pytest.mark.parametrize("survive", [survive_model_files, survive_libsvm_files])
def test_damaged_files_are_used_or_clearly_refused(tmp_path, survive):
    outcome = survive(tmp_path, 1000, seed=0)
    assert not outcome.failures
    assert min(outcome.accepted, outcome.refused) > 50


def test_every_kind_of_model_is_sampled_and_saves_to_the_same_bytes_again(tmp_path):
    manifests = ""
    for model in sample_models().values():
        save(model, tmp_path / "a.msift")
        save(load(tmp_path / "a.msift"), tmp_path / "b.msift")
        assert (tmp_path / "a.msift").read_bytes() == (tmp_path / "b.msift").read_bytes()
        manifests += zipfile.Path(tmp_path / "a.msift", "model.json").read_text()
    assert [kind for kinds in _KINDS.values() for kind in kinds if f'"kind": "{kind}"' not in manifests] == []


@pytest.mark.parametrize("seed", range(30))
def test_a_random_model_answers_bit_for_bit_after_loading(tmp_path, seed):
    random = np.random.default_rng(seed)
    n_classes, n_features = random.integers(2, 7), random.choice([1, 2, 9, 40])
    X, y, X_test = blobs(random.choice([8, 150]), n_classes, n_features, seed=seed)
    unit, level = 10.0 ** random.integers(-12, 13, n_features), random.choice([0, 1e9])
    X, X_test = ((rows.round(random.choice([0, 9])) + level) * unit for rows in (X, X_test[:200]))
    labels = random.permutation(99)[:n_classes].astype(random.choice(["int8", "uint64", "float32", "U2"]))
    estimator = SVC(
        kernel=random.choice(["rbf", "linear", "poly", "sigmoid"]).item(),
        C=10 ** random.uniform(-3, 2),
        coef0=random.choice([0.0, 1.0]),
        break_ties=bool(random.integers(2)),
        probability=True,
    )
    scaling = Scaling.fit(X, random.choice(["standard", "minmax"]))
    fitted = (C45Classifier() if seed % 5 == 0 else estimator).fit(scaling.apply(X), labels[y])
    save(replace(Model.from_estimator(fitted), scaling=scaling), tmp_path / "a.msift")
    model = load(tmp_path / "a.msift")
    for method in ("predict", "predict_proba", *["decision_function"] * (fitted is estimator)):
        expected = getattr(fitted, method)(scaling.apply(X_test))
        np.testing.assert_array_equal(getattr(model, method)(X_test), expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda _, members: members.update({"scaling/scale.npy": npy(np.full(3, 1e-320))}),
        lambda _, members: members.update({"classifier/intercept.npy": npy(np.full(3, 1e308))}),
        lambda manifest, _: manifest["classifier"]["kernel"].update(gamma=1e9, degree=99),
    ],
)
def test_numbers_that_would_overflow_are_refused(tmp_path, change):
    save(sample_models()["poly"], tmp_path / "a.msift")
    with pytest.raises(ModelFileError, match="too large"):
        load(rewritten(tmp_path / "a.msift", tmp_path, change))
