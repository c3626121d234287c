import dataclasses
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from alternations import alternate
from oracles import blobs, kernel_matrix
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import check_estimator

from marginsift import MultiInstanceSVC
from marginsift.engine import kept
from marginsift.engine.gram import PointGram
from marginsift.engine.kernel import Kernel
from marginsift.engine.sums import SINGLE
from marginsift.errors import InputError

both = pytest.mark.parametrize("formulation", ["instance", "bag"])


def bagged(n_bags, n_classes=2, size=8, n_features=3, seed=0, share=0.25, apart=4):
    """Shuffled instances, of which one and a `share` are of their bag's class. The rest are class -1."""
    random = np.random.default_rng(seed)
    bags = random.permutation(n_bags * size) // size
    y = bags % n_classes
    is_true = random.random(len(y)) < share
    is_true[np.unique(bags, return_index=True)[1]] = True
    truth = np.where(is_true & (y >= (n_classes == 2)), y, -1)
    centres = apart * np.eye(n_classes + 1, n_features) * (np.arange(n_classes + 1) < n_classes)[:, None]
    return centres[truth] + random.normal(size=(len(y), n_features)) + 3, y, bags, truth


def assert_as_the_plain_loop(X, y, bags, formulation, class_weight=None, **settings):
    model = MultiInstanceSVC(formulation, tol=1e-6, class_weight=class_weight, **settings).fit(X, y, bags)
    classes = [1] if y.max() == 1 else range(y.max() + 1)
    scores = model.decision_function(X[:300]).reshape(-1, len(classes))
    for column, label in enumerate(classes):
        weights = model.class_weight_[y]
        svc, chosen, rounds = alternate(X, y == label, bags, formulation, weights, tol=1e-6, **settings)
        assert model.n_iter_[column] == rounds
        assert np.array_equal(np.flatnonzero(model.positive_ & (y == label)), chosen)
        assert np.allclose(scores[:, column], svc.decision_function(X[:300]), atol=2e-3)
    assert model.converged_
    return model


@both
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_rounds_labels_and_scores_are_those_of_the_plain_loop(formulation, n_classes, kernel):
    X, y, bags, _ = bagged(30, n_classes, seed=n_classes, share=0.6)
    model = assert_as_the_plain_loop(X - 2, y, bags, formulation, kernel=kernel, C=0.7, gamma=0.2, degree=2)
    assert model.n_iter_.max() > 1


@both
def test_repeated_rows_and_class_weights(formulation):
    X, y, bags, _ = bagged(60, 3)
    again = np.r_[np.flatnonzero(bags < 20), :100]  # whole bags under new ids, and rows in their own
    X, y, bags = np.r_[X, X[again]], np.r_[y, y[again]], np.r_[bags, bags[bags < 20] + 60, bags[:100]]
    assert_as_the_plain_loop(X, y, bags, formulation, {0: 1, 1: 2, 2: 0.5}, C=1.3, gamma=0.5)


def test_copies_of_a_row_may_get_both_labels():
    X = np.array([[0.0], [0.0], [0.0], [4.0], [0.0], [0.1], [-0.1], [0.2]])
    y, bags = np.repeat([1, 0], 4), np.array([0, 0, 1, 1, 2, 2, 3, 3])
    model = assert_as_the_plain_loop(X, y, bags, "instance", C=1, gamma=1)
    assert model.positive_[:4].tolist() == [True, False, False, True]


@both
def test_kept_kernel_rows_change_no_answer(formulation):
    X, y, bags, _ = bagged(110, size=20, n_features=16)
    assert_as_the_plain_loop(X, y, bags, formulation, C=0.5, gamma=0.03)


def test_kept_rows_have_the_bits_of_fresh_ones_and_stay_within_their_error():
    random = np.random.default_rng(0)
    X, kernel = random.normal(size=(2101, 17)), Kernel("rbf", 0.1)
    gram = kept.keeping_rows(PointGram(kernel.form, kernel.points(X, np.zeros(17))))
    assert not isinstance(gram, PointGram)
    for count in (1, 7, 130):
        columns, coefficients = random.choice(2101, count), random.normal(size=count) * 50
        sums, errors = gram.sums(np.arange(2101), columns, coefficients, SINGLE, 0.0, 2)
        assert (np.abs(sums - kernel_matrix(X, X[columns], gamma=0.1) @ coefficients) <= errors).all()
    X, y, bags, _ = bagged(111, 3, size=20, n_features=16)
    machines = [MultiInstanceSVC(C=0.3, n_jobs=jobs).fit(X, y, bags).machine_ for jobs in (1, 3)]
    assert np.array_equal(machines[0].coefficients, machines[1].coefficients)


@both
def test_musk1_as_the_plain_loop(shared_data, formulation):
    frame = pd.read_parquet(shared_data / "bags" / "musk1.parquet")
    bags, y = frame.pop("bag").to_numpy(), frame.pop("label").to_numpy(int)
    X = ((frame - frame.mean()) / frame.std()).to_numpy()
    assert_as_the_plain_loop(X, y, bags, formulation, C=2, gamma=0.004)


@both
def test_without_bags_it_is_a_plain_svm_against_the_rest(formulation):
    X, y, X_test = blobs(300, 3)
    ours = MultiInstanceSVC(formulation, C=3).fit(X, y).decision_function(X_test)
    assert np.allclose(ours, OneVsRestClassifier(svm.SVC(C=3)).fit(X, y).decision_function(X_test), atol=0.01)


def test_scikit_learns_contract():
    check_estimator(MultiInstanceSVC(), on_skip=None)


@both
def test_bags_and_instances_are_found(formulation):
    X, y, bags, truth = bagged(100)
    names, ids = np.array(["musk", "other"])[1 - y], np.char.add("bag ", bags.astype(str))
    model = MultiInstanceSVC(formulation, gamma=0.05, pos_label="musk").fit(X, names, ids)
    assert np.mean((model.predict(X) == "musk") == (truth == 1)) > 0.9
    assert model.score(X, names, bags=ids) > 0.9
    witnesses = model.witnesses_[model.witnesses_ >= 0]
    assert np.array_equal(ids[witnesses], np.unique(ids[y == 1]))
    assert np.mean(truth[witnesses] == 1) > 0.95
    lowest = pd.Series(model.decision_function(X)).groupby(ids).transform("min")  # "musk" sorts first
    assert np.array_equal(model.decision_function(X, ids), lowest)
    by_bag = pd.Series(np.where(lowest < 0, "musk", "other")).groupby(ids).first()
    assert [each.tolist() for each in model.predict_bags(X, ids)] == [list(by_bag.index), list(by_bag)]


@both
def test_symmetric_classes_can_swap_names(formulation):
    X, y, bags, _ = bagged(40)
    model = MultiInstanceSVC(formulation, symmetric=True)
    assert np.allclose(
        *(model.fit(X, y ^ k, bags).decision_function(X) * (-1) ** k for k in (0, 1)), atol=0.01
    )


def test_balanced_witnesses_weigh_as_their_bags():
    X, y, bags, _ = bagged(40)
    balanced, explicit = (MultiInstanceSVC("bag", class_weight=each) for each in ("balanced", {0: 1, 1: 8}))
    assert np.allclose(*(model.fit(X, y, bags).decision_function(X) for model in (balanced, explicit)))


@both
def test_many_instances_take_little_memory(formulation):
    X, y, bags, _ = bagged(5000, 3, size=20, share=0.998, apart=12)
    names = np.array(["crop", "forest", "water"])[y]
    tracemalloc.start()
    model = MultiInstanceSVC(formulation, gamma=0.01).fit(X, names, bags)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8
    assert model.score(X, names, bags=bags) > 0.95


def test_a_label_is_that_of_the_exact_scores_in_any_batch():
    X, y, bags, _ = bagged(90, 3)
    machine = MultiInstanceSVC(C=100, gamma=0.5).fit(X, y, bags).machine_
    low, high = X[:300], X[300:600]
    for _ in range(25):  # close in on the borders
        middle = (low + high) / 2
        same = (machine.scores(middle).argmax(axis=1) == machine.scores(low).argmax(axis=1))[:, None]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    rows = np.vstack((low, high, 50 * X[:50]))
    exact = kernel_matrix(rows, machine.vectors, gamma=0.5) @ machine.coefficients.T + machine.intercept
    assert np.allclose(machine.scores(rows), exact, atol=1e-9)
    assert np.array_equal(machine.predict(np.tile(rows, (9, 1)), 2), np.tile(exact.argmax(axis=1), 9))
    assert [machine.predict(row[None])[0] for row in rows] == exact.argmax(axis=1).tolist()
    assert np.array_equal(pickle.loads(pickle.dumps(machine)).scores(rows), machine.scores(rows))
    assert len(np.unique(machine.vectors, axis=0)) == machine.size["n_support"]
    with pytest.raises(InputError, match="no probabilities"):
        machine.probabilities(rows)
    with pytest.raises(InputError, match="3 features"):
        machine.predict(rows[:, :2])


def test_a_machine_refuses_fields_that_do_not_fit():
    machine = MultiInstanceSVC().fit(*bagged(10)[:3]).machine_
    for name, value in [
        *(("vectors", each) for each in (machine.vectors[1:], machine.vectors[:, :0], machine.vectors[0])),
        *(("coefficients", each) for each in (machine.coefficients[:1], machine.coefficients * np.nan)),
        *(("intercept", np.zeros(shape)) for shape in (1, 3, (2, 1))),
        *(("gamma", each) for each in (-1.0, np.nan, "1", 10**400)),
        *(("degree", each) for each in (2.5, 10**9)),
        ("kernel", "sigmoid"),
        ("formulation", []),
    ]:
        with pytest.raises(ValueError, match=r"must|not"):
            dataclasses.replace(machine, **{name: value})


def test_limits_warn_and_progress_rises():
    X, y, bags, _ = bagged(60, 3)
    for limit in ({"max_rounds": 1}, {"max_time": 1e-9}):
        steps = []
        with pytest.warns(ConvergenceWarning, match="came to rest"):
            model = MultiInstanceSVC(progress=steps.append, **limit).fit(X, y, bags)
        assert not model.converged_
        assert model.n_iter_.tolist() == [1, 1, 1]
        assert steps == sorted(steps)
        assert steps[-1] == ("Training", 1.0)


@pytest.mark.parametrize(
    ("bags", "settings", "message"),
    [
        ([0, 0, 1], {}, "each of the 4 rows"),
        (["a", "b", "b", "c"], {}, "more than one class: b"),
        ([0, np.nan, 1, 1], {}, "no bag"),
        (["a", None, "b", "b"], {}, "no bag"),
        (pd.array(["a", None, "b", "b"], "string"), {}, "no bag"),
        (None, {"pos_label": 7}, "classes are 0, 1"),
        (None, {"class_weight": {0: 0, 1: 1}}, "must be positive"),
    ],
)
def test_mistakes_are_named(bags, settings, message):
    with pytest.raises(InputError, match=message):
        MultiInstanceSVC(**settings).fit(np.eye(4), [0, 0, 1, 1], bags)
