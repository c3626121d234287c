"""Band selection on Indian Pines: the paper's groups A to D, and against simpler choices and tools."""

import warnings
from collections import defaultdict

import numpy as np
from hyperspectral_data import SEEDS, field_split, indian_pines, nearest_label, random_split
from measuring import duration, fastest, heading, row
from sklearn.exceptions import ConvergenceWarning
from sklearn.inspection import permutation_importance
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from marginsift import SVC, TunedSVC
from marginsift.bands import NetworkClassifier, SensitivitySelector, SubspaceSelector, choose_bands

SIZES = (20, 30, 40)
# Start, and the paper's Table 8.
GROUPS = {
    "A: subspaces": (None, (82.75, 83.75, 84.90)),
    "B: then sensitivity": ("random", (83.68, 84.02, 85.24)),
    "C: B, genetic start": ("genetic", (83.75, 84.73, 85.52)),
    "D: B, DE start": ("de", (84.13, 85.14, 85.83)),
}
NEAREST = "nearest training pixel, no spectra"


def group_d_bands(X_train, y_train, n_bands, seed, start="de", groups=None):
    """The columns that one network's threshold leaves of `n_bands` from the subspaces."""
    columns = SubspaceSelector(n_bands).fit(X_train).get_support(indices=True)
    if start is None:
        return columns
    selector = SensitivitySelector(n_networks=1, start=start, random_state=seed)
    return columns[selector.fit(X_train[:, columns], y_train, groups).get_support()]


def _split(cube, share, seed):
    """Training and test pixels, and the training pixels' groups. Without a share, fields are held out."""
    train, test = random_split(cube, share, seed) if share else field_split(cube, seed)
    return train, test, None if share else cube.fields[train]


def _spread(accuracies):
    return f"{100 * np.mean(accuracies):.1f} ± {100 * np.std(accuracies, ddof=1):.1f}"


def network_groups(seeds=SEEDS):
    """The network on 20, 30 and 40 bands, with and without the sensitivity step."""
    cube = indian_pines()
    X, y = cube.X, cube.y
    for title, share in (("half of the pixels", 0.5), ("whole fields held out", None)):
        heading(f"Groups A to D, {title}: accuracy %", "group", *(f"{n} bands" for n in SIZES), "bands kept")
        splits = {seed: _split(cube, share, seed) for seed in seeds}
        for name, (start, published) in GROUPS.items():
            cells, kept = [], []
            for size, paper in zip(SIZES, published, strict=True):
                scores, counts = [], []
                for seed, (train, test, groups) in splits.items():
                    Z = X[:, group_d_bands(X[train], y[train], size, seed, start, groups)]
                    network = NetworkClassifier(start=start or "random", random_state=seed)
                    scores.append(network.fit(Z[train], y[train], groups).score(Z[test], y[test]))
                    counts.append(Z.shape[1])
                cells.append(_spread(scores) + (f" (paper {paper:.2f})" if share else ""))
                kept.append(f"{np.mean(counts):.0f}")
            row(name, *cells, ", ".join(kept))
        row(NEAREST, *[_spread([nearest_label(cube, *split[:2]) for split in splits.values()])] * 3, 0)


def against_simple_choices(seeds=SEEDS, count=20):
    """One SVM on bands chosen in several ways. Its C and gamma are tuned for the evenly spaced bands."""
    cube = indian_pines()
    X, y, n = cube.X, cube.y, cube.values.shape[2]
    protocols = {"5% of the pixels": 0.05, "half of the pixels": 0.5, "whole fields held out": None}
    even = (2 * np.arange(count) + 1) * n // (2 * count)
    scores = defaultdict(lambda: defaultdict(list))
    for protocol, share in protocols.items():
        for seed in seeds:
            train, test, groups = _split(cube, share, seed)
            Z, random = StandardScaler().fit(X[train]).transform(X), np.random.default_rng(seed)
            tuning = TunedSVC(max_rows=2000, refit=False, random_state=seed)
            svc = SVC(**tuning.fit(Z[train][:, even], y[train], groups=groups).best_params_)
            top = SensitivitySelector(count, random_state=seed).fit(X[train], y[train], groups)
            choices = {
                "chosen": [choose_bands(X[train], y[train], count, groups=groups, random_state=seed)],
                "evenly spaced, the middles of equal parts": [even],
                "evenly spaced, from first to last": [np.linspace(0, n - 1, count).round().astype(int)],
                "the most sensitive": [top.get_support()],
                "random, mean of 5 draws": [random.choice(n, count, replace=False) for _ in range(5)],
            }
            for name, draws in choices.items():
                found = [svc.fit(Z[train][:, b], y[train]).score(Z[test][:, b], y[test]) for b in draws]
                scores[name][protocol].append(np.mean(found))
            scores[NEAREST][protocol].append(nearest_label(cube, train, test))
    heading(f"An SVM on {count} of {n} bands: accuracy %", "bands", *protocols)
    for name, by_protocol in scores.items():
        row(name, *map(_spread, by_protocol.values()))


def ranking_speed():
    """scikit-learn's network gets our size, and just the iterations that bring it to our training loss.

    That loss is the mean square error against one-hot targets. The search for the iterations is not timed.
    """
    cube = indian_pines()
    train = random_split(cube, 0.5, 0)[0]
    X, y = StandardScaler().fit_transform(cube.X[train]), cube.y[train]
    hidden, targets = round(np.sqrt(X.shape[1] + 7) + 5), np.eye(7)[y]
    ours, selector = fastest(lambda: SensitivitySelector(n_networks=1, validation_share=0).fit(X, y))
    heading(f"Ranking {X.shape[1]} bands with one network", "method", "loss", "fit", "in all", "ratio")
    row("SensitivitySelector", f"{selector.losses_[0]:.4f}", "", duration(ours), 1)
    for solver in ("lbfgs", "adam"):
        network = MLPClassifier((hidden,), "tanh", solver=solver, tol=0, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for iterations in np.geomspace(10, 2000, 25).astype(int):
                network.set_params(max_iter=iterations).fit(X, y)
                if (loss := np.square(network.predict_proba(X) - targets).mean()) <= selector.losses_[0]:
                    break
            fitting = fastest(lambda network=network: network.fit(X, y))[0]
        permuting = fastest(lambda network=network: permutation_importance(network, X, y, n_jobs=-1))[0]
        total = fitting + permuting
        name = f"MLPClassifier ({solver}, {iterations} iterations) and permutation_importance"
        row(name, f"{loss:.4f}", duration(fitting), duration(total), f"{total / ours:.1f}")
