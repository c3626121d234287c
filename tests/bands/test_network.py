import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_moons
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from marginsift.bands import NetworkClassifier
from marginsift.bands.fitting import Fitting
from marginsift.errors import InputError

X_MOONS, Y_MOONS = make_moons(600, noise=0.2, random_state=0)


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return NetworkClassifier().fit(X[::2], y[::2]), X[1::2], y[1::2]


@parametrize_with_checks([NetworkClassifier(max_epochs=15)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("start", ["random", "genetic", "de"])
def test_it_learns_a_curved_border_in_any_units(start):
    X = X_MOONS * [1e-6, 1e9] + [5, -1e12]
    network = NetworkClassifier(start=start).fit(X[:400], Y_MOONS[:400])
    assert network.score(X[400:], Y_MOONS[400:]) > 0.93
    assert (network.loss_curve_[0] < 0.2) == (start != "random")


def test_a_wide_network_is_accurate_and_as_sure_as_it_is_right(digits):
    network, X, y = digits
    assert network.machine_.size == {"n_weights": 64 * 14 + 14 + 14 * 10 + 10}
    assert network.score(X, y) > 0.9
    assert network.predict_proba(X).max(axis=1).mean() == pytest.approx(network.score(X, y), abs=0.05)


def test_a_row_gets_the_same_answer_alone_and_in_any_batch(digits):
    machine, X = digits[0].machine_, np.asfortranarray(np.tile(digits[1], (12, 1)), np.float32)
    steps = []
    together = machine.probabilities(X, 3, steps.append)
    assert np.array_equal(together[-300:], [machine.probabilities(row[None])[0] for row in X[-300:]])
    assert np.array_equal(together.argmax(axis=1), machine.predict(X))
    assert steps[-1].fraction == 1
    assert machine.predict(X[:0]).shape == (0,)
    assert np.isfinite(machine.probabilities(np.full((1, 64), 1.7e308))).all()


def test_training_does_not_depend_on_the_threads_of_blas(digits):
    X, y = load_digits(return_X_y=True)
    with threadpool_limits(3):
        again = NetworkClassifier().fit(X[::2], y[::2])
    assert np.array_equal(again.machine_.hidden_weights, digits[0].machine_.hidden_weights)


@pytest.mark.parametrize(
    "change",
    [{"scale": np.ones(3)}, {"hidden_bias": np.ones((14, 1))}, {"output_bias": np.full(10, np.nan)}],
)
def test_damaged_weights_are_refused(digits, change):
    with pytest.raises(ValueError, match="network's"):
        replace(digits[0].machine_, **change)


def test_validation_takes_whole_groups_and_leaves_every_class_to_train():
    groups = np.arange(400) // 25
    labels = np.where(groups == 0, 2, groups % 2)  # class 2 has a single group
    fitting = Fitting(
        NetworkClassifier(max_epochs=1), groups[:, None] * 1.0, labels, [f"g{g}" for g in groups]
    )
    for seed in range(5):
        held = fitting.network(seed).held_out
        assert set(np.unique(held.inputs[0], return_counts=True)[1]) == {25}
        assert held.targets.any(axis=1).tolist() == [True, True, False]


def test_many_rows_are_sampled_in_bounded_memory_and_keep_their_class_shares():
    random = np.random.default_rng(0)
    X, y = random.random((300_000, 60), np.float32), np.arange(300_000) % 1000 == 0
    tracemalloc.start()
    cases = Fitting(NetworkClassifier(max_rows=2000), X, y, None).cases
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert cases.targets.sum(axis=1).tolist() == [1998, 60]
    assert np.average(cases.targets[1], weights=cases.weights) == pytest.approx(0.001, rel=1e-3)


def test_class_weights_move_the_border():
    X, y = make_moons((500, 25), noise=0.5, random_state=0)
    plain, balanced = (NetworkClassifier(class_weight=weight).fit(X, y) for weight in (None, "balanced"))
    assert balanced.predict(X[y == 1]).mean() > plain.predict(X[y == 1]).mean() + 0.3


def test_limits_and_mistakes_are_named():
    with pytest.raises(InputError, match="at most 5,000 features"):
        NetworkClassifier().fit(np.zeros((2, 5001)), [0, 1])
    with pytest.raises(ValueError, match="inconsistent numbers"):
        NetworkClassifier().fit(X_MOONS, Y_MOONS, groups=[1, 2])
