import numpy as np
import pytest
from oracles import kernel_matrix

from marginsift import SVC
from marginsift.engine import gram
from marginsift.engine.kernel import Kernel
from marginsift.engine.rows import sort_spatially
from marginsift.engine.series import series_sums


@pytest.mark.parametrize("seed", range(27))
def test_the_series_is_within_its_stated_error(seed):
    random, n_features, kernel = np.random.default_rng(seed), 1 + seed % 9, Kernel("rbf", 1.5)
    spreads = np.repeat([1e-5, 1e-3, 0.01, 0.03, 0.1, 1], 600)[:, None]
    X = np.repeat(random.normal(0, 0.5, (6, n_features)), 600, axis=0)
    X += spreads * random.normal(size=X.shape)
    X[0] = 1e9
    rows, columns = np.arange(len(X)), np.append(0, random.choice(len(X), random.choice([1, 50, 300])))
    weights, allowed = 100 * random.normal(size=len(columns)), [1e-2, 1e-4, 1e-7][seed // 9]
    points = kernel.points(X, kernel.origin(X))
    sort_spatially(points, rows)

    sums, errors = series_sums(points, rows, columns, weights, allowed, 1)
    is_close = np.isfinite(errors)
    squares = np.square(X[rows[is_close], None] - X[columns]).sum(axis=2)
    assert 0 < is_close.sum() < len(X)
    assert (abs(sums[is_close] - np.exp(-kernel.gamma * squares) @ weights) <= errors[is_close]).all()
    assert errors[is_close].max() <= 1.01 * allowed


@pytest.mark.parametrize("C", [30, 3000])
def test_a_fit_through_the_series_is_optimal_on_any_number_of_threads(monkeypatch, C):
    random, shares = np.random.default_rng(0), []
    X = random.random((70_000, 3)) ** 8
    y = X.sum(axis=1) + random.normal(0, 0.03, len(X)) > 1

    def watched(*arguments):
        sums, errors = series_sums(*arguments)
        shares.append(np.isfinite(errors).mean())
        return sums, errors

    monkeypatch.setattr(gram, "series_sums", watched)
    one, two = (SVC(C=C, gamma=2, n_jobs=threads).fit(X, y) for threads in (1, 2))
    assert max(shares) > 0.5
    np.testing.assert_array_equal(one.dual_coef_, two.dual_coef_)

    signs, coefficients = 2.0 * y - 1, np.zeros(len(X))
    coefficients[one.support_] = one.dual_coef_[0]
    parts = [
        kernel_matrix(part, one.support_vectors_, gamma=2) @ one.dual_coef_[0] for part in np.split(X, 70)
    ]
    residuals = signs - np.concatenate(parts)
    can_rise, can_fall = coefficients < C * y - 1e-9, coefficients > -C * ~y + 1e-9
    assert residuals[can_rise].max() - residuals[can_fall].min() <= one.tol
