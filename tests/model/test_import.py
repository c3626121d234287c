"""Models of scikit-learn and LIBSVM give that tool's labels."""

import pickle

import numpy as np
import pandas as pd
import pytest
from geodata import read_raster, write_raster
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from libsvm_tools import needs_libsvm, svm_predict, svm_train, tool, write_rows
from oracles import blobs
from scipy import sparse
from sklearn import svm
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from marginsift import SVC, Model, load, save, workflows
from marginsift.errors import InputError, ModelFileError
from marginsift.selection import RandomSelector

UNITS, LEVELS = np.array([1, 30, 0.2, 5]), np.array([0, 500, -3, 40])
ESTIMATORS = {
    "rbf": lambda: svm.SVC(C=10),
    "linear": lambda: make_pipeline(StandardScaler(with_mean=False), svm.SVC(kernel="linear")),
    "poly": lambda: make_pipeline(MinMaxScaler((-1, 2)), svm.SVC(kernel="poly", degree=2, coef0=1)),
    "sigmoid": lambda: make_pipeline(StandardScaler(), svm.SVC(kernel="sigmoid", gamma="auto")),
    "nu": lambda: make_pipeline(StandardScaler(with_std=False), "passthrough", svm.NuSVC(nu=0.3)),
    "ties broken": lambda: make_pipeline(StandardScaler(), MinMaxScaler(), svm.SVC(break_ties=True)),
    "search": lambda: GridSearchCV(make_pipeline(MinMaxScaler(), svm.SVC()), {"svc__C": [1, 9]}, cv=2),
    "inner search": lambda: make_pipeline(StandardScaler(), GridSearchCV(svm.SVC(), {"C": [1, 9]}, cv=2)),
    "ours": lambda: make_sampling_pipeline(StandardScaler(), RandomSelector(random_state=0), SVC()),
}
HAND_MADE = """svm_type c_svc
kernel_type linear
nr_class 2
total_sv 2
rho 0
label 7 3
nr_sv 1 1
SV
0.5 1:1
-0.5 1:-1
"""


def problem(n_classes):
    X, y, X_test = blobs(240, n_classes, spread=1.5)
    return X * UNITS + LEVELS, y, X_test * UNITS + LEVELS


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_scikit_learn_estimator_keeps_its_answers_in_a_file(tmp_path, name, n_classes):
    X, y, X_test = problem(n_classes)
    fitted = ESTIMATORS[name]().fit(X, np.array(list("edcba"))[y])
    save(fitted, tmp_path / "a.msift")
    model = load(tmp_path / "a.msift")
    np.testing.assert_array_equal(model.predict(X_test), fitted.predict(X_test))
    np.testing.assert_allclose(model.decision_function(X_test), fitted.decision_function(X_test), atol=1e-7)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_sparse_fits_and_probabilities(form, n_classes):
    X, y, X_test = blobs(200, n_classes)
    X, X_test = form(np.maximum(X, 0)), form(np.maximum(X_test, 0))
    fitted = svm.SVC(probability=True, random_state=0).fit(X, y)
    model, theirs = Model.from_estimator(fitted), fitted.predict_proba(X_test)
    np.testing.assert_array_equal(model.predict(X_test), fitted.predict(X_test))
    agrees = theirs.argmax(axis=1) == fitted.predict(X_test)  # elsewhere ours follow the vote
    np.testing.assert_allclose(model.predict_proba(X_test)[agrees], theirs[agrees], atol=0.01)


def test_a_pipeline_maps_a_scene_and_matches_columns_by_name(tmp_path):
    X, y, X_test = problem(3)
    fitted = ESTIMATORS["nu"]().fit(pd.DataFrame(X, columns=list("abcd")), y)
    frame = pd.DataFrame(X_test, columns=list("abcd"))
    frame[list("dcab")].to_csv(tmp_path / "a.csv", index=False)
    workflows.predict(fitted, tmp_path / "a.csv", tmp_path / "out.csv")
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "out.csv")["prediction"], fitted.predict(frame))
    workflows.predict(
        fitted, write_raster(tmp_path / "a.tif", X_test.T.reshape(4, 40, 50)), tmp_path / "m.tif"
    )
    np.testing.assert_array_equal(read_raster(tmp_path / "m.tif").ravel(), fitted.predict(frame))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (svm.SVR(), "SVR cannot be saved"),
        (svm.LinearSVC(), "LinearSVC cannot be saved"),
        (DecisionTreeClassifier(), "DecisionTreeClassifier cannot be saved"),
        (OneVsRestClassifier(svm.SVC()), "OneVsRestClassifier cannot be saved"),
        (GridSearchCV(svm.SVC(), {"C": [1]}, cv=2, refit=False), "GridSearchCV cannot be saved"),
        (svm.SVC(kernel=lambda a, b: a @ b.T), "callable kernel"),
        (make_pipeline(PCA(2), svm.SVC()), "step PCA"),
        (make_pipeline(MinMaxScaler(clip=True), svm.SVC()), "without clip"),
    ],
)
def test_other_estimators_are_refused_by_name(estimator, message):
    with pytest.raises(InputError, match=message):
        Model.from_estimator(estimator.fit(*blobs(40, 3)[:2]))


def test_unfitted_pickled_and_very_wide_estimators_are_refused(tmp_path):
    X, y, _ = blobs(40, 3)
    wide = sparse.hstack([X, sparse.csr_matrix((40, 10**6))]).tocsr()
    for estimator, message in (
        (svm.SVC(), "fitted"),
        (make_pipeline(StandardScaler(), svm.SVC()), "not fitted"),
        (svm.SVC().fit(wide, y), "limit of 10,000"),
        (svm.SVC().fit(X, y, sample_weight=y > 0), "weigh 0"),
    ):
        with pytest.raises(InputError, match=message):
            Model.from_estimator(estimator)
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(svm.SVC().fit(X, y)))
    with pytest.raises(ModelFileError, match="No pickle is read"):
        load(tmp_path / "a.pkl")


@needs_libsvm
@pytest.mark.parametrize("labels", [(1, -1), (4, 9), (30, -2, 7, 0, 11, 5)], ids=str)
@pytest.mark.parametrize("options", ["-t 0", "-t 1 -r 1 -d 2", "-t 2 -c 30", "-t 3 -g 0.05", "-s 1 -n 0.3"])
def test_a_libsvm_file_gives_the_labels_of_svm_predict_also_when_saved_again(tmp_path, options, labels):
    X, y, X_test = blobs(200, len(labels), spread=2.0)
    path = svm_train(tmp_path, X, np.array(labels)[y], options)
    save(load(path), tmp_path / "a.msift")
    expected = svm_predict(path, X_test)
    for model in (load(path), load(tmp_path / "a.msift")):
        assert model.classes_.tolist() == sorted(labels)
        np.testing.assert_array_equal(model.predict(X_test), expected)
    scores = model.decision_function(X_test)
    if len(labels) == 2:
        np.testing.assert_array_equal(scores > 0, expected == max(labels))
    else:  # the order of the labels did matter
        assert (model.classes_[scores.round().argmax(axis=1)] != expected).any()


@needs_libsvm
@pytest.mark.parametrize("labels", [(1, -1), (8, 2, 5, 3)], ids=str)
def test_libsvms_probabilities(tmp_path, labels):
    X, y, X_test = blobs(
        200, len(labels), shares=np.arange(2, len(labels) + 2) / (5 if len(labels) == 2 else 14)
    )
    path = svm_train(tmp_path, X, np.array(labels)[y], "-b 1")
    model, theirs = load(path), svm_predict(path, X_test, probability=True)
    ours, expected = model.predict_proba(X_test), svm_predict(path, X_test)
    np.testing.assert_array_equal(model.classes_[ours.argmax(axis=1)], expected)
    agrees = model.classes_[theirs.argmax(axis=1)] == expected
    np.testing.assert_allclose(ours[agrees], theirs[agrees], atol=0.01)


@needs_libsvm
@pytest.mark.parametrize("scale", ["", "-l 0 -u 1"])
def test_a_range_file_is_found_or_named_and_drops_constant_features(tmp_path, scale):
    X, y, X_test = problem(3)
    X, X_test = np.insert(X, 1, 7.0, axis=1), np.insert(X_test, 1, X_test[:, 1], axis=1)
    path, notices = svm_train(tmp_path, X, y, "-c 10", scale), []
    expected = svm_predict(path, X_test)
    scene = write_raster(tmp_path / "a.tif", X_test.T.reshape(5, 40, 50))
    workflows.predict(path, scene, tmp_path / "map.tif", notify=notices.append)
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif").ravel(), expected)
    assert "a.range" in notices[0]
    assert not load(path, range_file="none").scaling.offset.any()
    moved = (tmp_path / "a.range").rename(tmp_path / "limits")
    np.testing.assert_array_equal(load(path, range_file=moved).predict(X_test), expected)
    moved.write_text("".join(moved.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(ModelFileError, match="no range for feature 5"):
        load(path, range_file=moved)


@needs_libsvm
@pytest.mark.parametrize("scale", [None, ""])
def test_last_features_that_training_never_had(tmp_path, scale):
    X, y, X_test = blobs(200, 3, n_features=6)
    X[:, 4:] = 0
    path = svm_train(tmp_path, X, y, "-c 10", scale)
    expected = svm_predict(path, X_test)
    with pytest.warns(UserWarning, match="6 features.* mentions 4"):
        np.testing.assert_array_equal(load(path).predict(X_test), expected)
    scene = write_raster(tmp_path / "a.tif", X_test.T.reshape(6, 40, 50))
    with pytest.raises(InputError, match=r"6 bands.* 4"):
        workflows.predict(path, scene, tmp_path / "map.tif")
    workflows.predict(path, scene, tmp_path / "map.tif", force=True)
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif").ravel(), expected)


@needs_libsvm
def test_indices_from_zero_and_windows_line_ends(tmp_path):
    X, y, X_test = blobs(100, 3)
    path = svm_train(tmp_path, X, y, first=0)
    expected = svm_predict(path, X_test, first=0)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    np.testing.assert_array_equal(load(path).predict(X_test), expected)


@needs_libsvm
@pytest.mark.parametrize(("kind", "message"), [(2, "one-class"), (3, "regression"), (4, "regression")])
def test_libsvm_models_that_do_not_classify_are_refused(tmp_path, kind, message):
    tool("svm-train", "-q", "-s", kind, write_rows(tmp_path / "a", *blobs(30)[:2]), tmp_path / "a.model")
    with pytest.raises(ModelFileError, match=message):
        load(tmp_path / "a.model")


def test_a_decision_of_exactly_zero_goes_to_libsvms_second_label(tmp_path):
    (tmp_path / "a.model").write_text(HAND_MADE)
    assert load(tmp_path / "a.model").predict([[1], [0], [-1]]).tolist() == [7, 3, 3]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1:-1\n", "1:-", "ends within a line"),
        ("-0.5 1:-1\n", "", "has 1 support vector,"),
        ("linear", "precomputed", "precomputed"),
        ("linear", "rbf", "line gamma"),
        ("label 7 3", "label 7 7", "all different"),
        ("1:-1", "2:1 1:-1", "do not rise"),
        ("1:-1", "1:nan", "finite"),
        ("1:-1", "2000000000:1", "limit of 10,000"),
        ("-0.5", "-0.4", "sum to 0"),
    ],
)
def test_a_damaged_libsvm_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "a.model").write_text(HAND_MADE.replace(old, new))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "a.model")
