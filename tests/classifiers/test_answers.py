"""`SVC` against LIBSVM, and against the optimality conditions in plain float64."""

import numpy as np
import pandas as pd
import pytest
from oracles import blobs, kernel_matrix, kkt_gap, objectives
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_blobs

from marginsift import SVC

KERNELS = {
    "rbf": {"C": 10, "gamma": 0.3},
    "linear": {"kernel": "linear", "C": 0.5},
    "poly": {"kernel": "poly", "C": 2, "gamma": 0.1, "coef0": 1},
}


def assert_same_answers(settings, X, y, X_test, sample_weight=None):
    ours = SVC(**settings).fit(X, y, sample_weight)
    # LIBSVM's `support_` is shifted by rows of weight zero, so it gets only the others.
    used = np.ones(len(y), bool) if sample_weight is None else sample_weight > 0
    weights = None if sample_weight is None else sample_weight[used]
    theirs = svm.SVC(**settings).fit(X[used], y[used], weights)
    assert (ours.predict(X_test) == theirs.predict(X_test)).mean() >= 0.999
    np.testing.assert_allclose(objectives(ours, X), objectives(theirs, X[used]), rtol=1e-4)
    assert ours.converged_
    assert kkt_gap(ours, X, y, 1.0 if sample_weight is None else sample_weight) <= ours.tol


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n_rows", "n_classes"), [(5000, 2), (3600, 3), (1500, 26), (300, 26)])
@pytest.mark.parametrize("kernel", KERNELS)
def test_labels_and_objective_are_libsvms(kernel, n_rows, n_classes, weighted):
    X, y, X_test = blobs(n_rows, n_classes, n_features=6)
    weights = np.random.default_rng(1).choice([0, 0.5, 1, 3], n_rows) if weighted else None
    settings = {**KERNELS[kernel], "class_weight": {0: 2.5, 1: 0.7} if weighted else None}
    assert_same_answers(settings, X, y, X_test, weights)


@pytest.mark.parametrize("gamma", [0.01, 0.3, 10])
@pytest.mark.parametrize("C", [0.1, 10, 1000])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_rare_class_over_a_grid(class_weight, C, gamma):
    X, y, X_test = blobs(2500, shares=[0.95, 0.05], seed=3)
    assert_same_answers({"C": C, "gamma": gamma, "class_weight": class_weight}, X, y, X_test)


@pytest.mark.parametrize("gamma", [0.01, 0.3, 10])
@pytest.mark.parametrize("C", [0.1, 10, 1000])
def test_rare_classes_with_both_kinds_of_weight_over_a_grid(C, gamma):
    X, y, X_test = blobs(700, 3, shares=[0.9, 0.05, 0.05], seed=4)
    weights = np.random.default_rng(1).choice([0, 0.5, 1, 3], len(y))
    assert_same_answers({"C": C, "gamma": gamma, "class_weight": {1: 4, 2: 9}}, X, y, X_test, weights)


@pytest.mark.parametrize(
    ("name", "C", "gamma"), [("banana", 4.3, 25), ("htru2", 21.3, 11.1), ("letter", 10, 8)]
)
def test_public_tables(shared_data, name, C, gamma):
    frame = pd.read_parquet(shared_data / "tables" / f"{name}.parquet").sample(frac=1, random_state=0)
    y, X = frame.pop("label").to_numpy(), frame.to_numpy(float)
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    assert_same_answers({"C": C, "gamma": gamma}, X[2000:9000], y[2000:9000], X[:2000])


def test_more_free_vectors_than_a_working_set_holds():
    X, y, X_test = blobs(6000, n_features=5, spread=2.0)
    assert_same_answers({"C": 30, "gamma": 1.0}, X, y, X_test)


@pytest.mark.parametrize("seed", range(40))
def test_random_problems_end_at_the_optimum(seed):
    random = np.random.default_rng(seed)
    n_rows, n_features = random.choice([3, 40, 700, 3000]), random.choice([1, 2, 7, 70])
    X, y, _ = blobs(n_rows, random.integers(2, 4), n_features, random.choice([0.2, 1.5]), seed)
    X = X.round(random.choice([0, 9]))  # whole numbers repeat rows, within and between classes
    weights = random.uniform(0.1, 3, n_rows)
    model = SVC(
        kernel=random.choice(["rbf", "rbf", "linear", "poly", "sigmoid"]).item(),
        C=10 ** random.uniform(-3, 2.5),
        gamma=10 ** random.uniform(-2, 0.3) / n_features,
        coef0=random.choice([0.0, 1.0]),
        tol=random.choice([1e-2, 1e-3, 1e-6]),
    ).fit(X, y, weights)
    gap = kkt_gap(model, X, y, weights)
    assert gap <= model.tol
    assert model.kkt_gap_ == pytest.approx(max(gap, 0), abs=0.1 * model.tol)


AWKWARD = {
    "near 1e9": lambda X: X + 1e9,
    "constant features": lambda X: np.c_[X, np.full(len(X), 7.0), np.zeros(len(X))],
    "identical rows with different labels": lambda X: (X / 2).round(),
    "all rows identical": np.ones_like,
    "one wild row": lambda X: np.r_[X[:-1], X[-1:] * 1e7],
}


@pytest.mark.parametrize("C", [1e-3, 1, 1e3, 1e6])
@pytest.mark.parametrize("change", AWKWARD)
def test_awkward_features_give_an_objective_no_worse_than_libsvms(change, C):
    X, y, _ = blobs(400, n_features=3)
    X = AWKWARD[change](X)
    ours = SVC(C=C, gamma=0.5).fit(X, y)
    theirs = svm.SVC(C=C, gamma=0.5).fit(X - np.median(X, axis=0), y)
    assert ours.converged_
    assert kkt_gap(ours, X, y) <= ours.tol
    assert objectives(ours, X) >= objectives(theirs, X) * (1 - 1e-5)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("n_rows", "n_classes"), [(400, 2), (6000, 2), (240, 8)])
def test_the_bias_is_libsvms_when_every_coefficient_is_at_its_bound(n_rows, n_classes, seed):
    X, y = make_blobs(n_rows, centers=n_classes, random_state=seed)
    X = X.round()  # repeated rows have summed bounds, which do not cancel exactly
    ours, theirs = (kind(C=12 / n_rows, gamma=0.001).fit(X, y) for kind in (SVC, svm.SVC))
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-3)


@pytest.mark.parametrize("seed", range(12))
def test_the_bias_is_libsvms_when_balanced_weights_put_every_row_at_its_bound(seed):
    X, y, _ = blobs(200 + 37 * seed, shares=[0.9, 0.1], seed=seed)
    ours, theirs = (kind(C=0.01, gamma=0.01, class_weight="balanced").fit(X, y) for kind in (SVC, svm.SVC))
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_bias_is_nearly_always_libsvms_with_balanced_weights_and_repeated_rows(n_classes):
    alike = []
    for seed in range(30):
        shares = np.arange(1, n_classes + 1) ** 2
        X, y, _ = blobs(200 + 7 * seed, n_classes, n_features=2, shares=shares / shares.sum(), seed=seed)
        ours, theirs = (
            kind(C=0.01, gamma=0.01, class_weight="balanced").fit(X.round(), y) for kind in (SVC, svm.SVC)
        )
        alike.extend(np.abs(ours.intercept_ - theirs.intercept_) < 2e-3)
    assert np.mean(alike) >= 0.9  # both ends are optimal, and the order of LIBSVM's steps has a small say


@pytest.mark.parametrize("seed", range(30))
def test_degenerate_problems_end_at_the_optimum(seed):
    random = np.random.default_rng(seed)
    n_rows, n_features = random.choice([4, 60, 500]), random.choice([1, 3, 200])
    X, y, _ = blobs(n_rows, random.integers(2, 5), n_features, seed=seed)
    X = [
        X[:, :1] * np.ones(n_features),  # all on a line
        X[random.integers(3, size=n_rows)],  # three points that every class claims
        X[:1] + 1e-9 * X,  # nearly one point
        (X > 0) * 1.0,  # corners of a cube
        X * 10.0 ** random.integers(-6, 1, n_features),
        np.zeros_like(X),
    ][seed % 6]
    weights = np.r_[np.ones(4), random.choice([0, 1e-6, 1, 100], n_rows - 4)]
    model = SVC(
        kernel=random.choice(["rbf", "rbf", "linear", "poly"]).item(),
        C=10 ** random.uniform(-3, 2),
        gamma=10 ** random.uniform(-3, 0) / n_features,
        class_weight=random.choice([None, "balanced"]),
    ).fit(X, y, weights)
    assert model.converged_
    assert kkt_gap(model, X, y, weights) <= model.tol


def test_a_linear_model_far_from_the_origin():
    X, y, X_test = blobs(500, 3)
    expected = svm.SVC(kernel="linear").fit(X, y).predict(X_test)
    assert (SVC(kernel="linear").fit(X + 1e9, y).predict(X_test + 1e9) == expected).mean() >= 0.999


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", KERNELS)
def test_fitted_attributes_and_decision_values_are_scikit_learns(kernel, n_classes):
    X, y, X_test = blobs(150, n_classes)
    y = np.array(["water", "crop", "town", "forest"])[y]
    ours, theirs = (kind(**KERNELS[kernel], tol=1e-8).fit(X, y) for kind in (SVC, svm.SVC))
    for name in ("classes_", "support_", "n_support_", "support_vectors_", "class_weight_", "shape_fit_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in ("dual_coef_", "intercept_", *["coef_"] * (kernel == "linear")):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-3)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for shape in ("ovr", "ovo"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        np.testing.assert_allclose(
            ours.decision_function(X_test), theirs.decision_function(X_test), atol=1e-3
        )


@pytest.mark.parametrize("gamma", ["scale", "auto"])
@pytest.mark.parametrize("break_ties", [False, True])
def test_named_gammas_and_tied_votes(gamma, break_ties):
    X, y, X_test = blobs(600, 8, spread=2.0)
    assert_same_answers({"gamma": gamma, "break_ties": break_ties, "tol": 1e-5}, X, y, X_test)


@pytest.mark.parametrize("route", ["precomputed", "callable", "sparse", "wide sparse"])
@pytest.mark.parametrize("n_rows", [120, 3300])
def test_other_forms_of_input_give_the_same_model(route, n_rows):
    X, y, X_test = blobs(n_rows, 3)
    expected = svm.SVC(gamma=1.0).fit(X, y)
    form = {
        "precomputed": lambda rows: kernel_matrix(rows, X),
        "callable": lambda rows: rows,
        "sparse": sparse.csr_matrix,
        "wide sparse": lambda rows: sparse.hstack([rows, sparse.csr_matrix((len(rows), 10**6))]).tocsr(),
    }[route]
    kernel = {"precomputed": "precomputed", "callable": kernel_matrix}.get(route, "rbf")
    model = SVC(kernel=kernel, gamma=1.0, decision_function_shape="ovo").fit(form(X), y)
    expected.decision_function_shape = "ovo"
    np.testing.assert_allclose(
        model.decision_function(form(X_test)), expected.decision_function(X_test), atol=3e-3
    )
    assert (model.predict(form(X_test)) == expected.predict(X_test)).mean() >= 0.999


def test_a_label_is_that_of_the_float64_decision_value_in_any_batch():
    X, y, X_test = blobs(1500)
    model = SVC(C=1e4, gamma=0.2).fit(X, y)
    inside, outside = (X_test[model.predict(X_test) == label][:300] for label in (1, 0))
    for _ in range(24):  # bisect towards the border, where float32 cannot tell
        middle = (inside + outside) / 2
        positive = model.decision_function(middle)[:, None] > 0
        inside, outside = np.where(positive, middle, inside), np.where(positive, outside, middle)
    rows = np.r_[inside, outside, X_test]
    decisions = (
        kernel_matrix(rows, model.support_vectors_, gamma=0.2) @ model.dual_coef_[0] + model.intercept_
    )
    clear = np.abs(decisions) > 1e-9
    labels = model.predict(rows)
    np.testing.assert_array_equal(labels[clear], decisions[clear] > 0)
    assert [model.predict(row[None])[0] for row in rows[:600]] == labels[:600].tolist()
