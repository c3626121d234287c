"""Dask on this machine: the same answers though a worker is killed, and what a billion rows would cost."""

import os
import signal
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from measuring import heading, row
from scipy.spatial.distance import cdist
from workloads import SETTINGS, table

from marginsift import workflows
from marginsift.parallel import thread_count

ROWS, FEATURES, SIDE, FILES = 3_000_000, 8, 2048, 16


class Watch:
    """A progress callback that times the stages, and may kill a worker halfway through one of them."""

    def __init__(self, client=None, fatal=None):
        self.seconds, self.rounds, self._fatal, self.victim = Counter(), set(), fatal, None
        if fatal:
            client.wait_for_workers(len(client.cluster.workers))
            self.victim = min(client.run(os.getpid).values())
        self._last = time.perf_counter()

    def __call__(self, step):
        now, (stage, _, number) = time.perf_counter(), step.stage.partition(", round ")
        self.seconds["Solving" if number and stage == "Training" else stage] += now - self._last
        self._last = now
        self.rounds |= {number} - {""}
        if self.victim and step.stage == self._fatal and step.fraction >= 0.5:
            os.kill(self.victim, signal.SIGKILL)
            self.victim = None


def billion_rows():
    with _local_cluster() as client, tempfile.TemporaryDirectory() as name:
        folder, address = Path(name), client.scheduler.address

        def train(data, watch=None, **options):
            options |= {"exact": True, "overwrite": True, "progress": watch}
            return workflows.train(data, folder / "model.msift", **options).model

        heading(
            "With a worker killed halfway",
            *("job", "size", "rounds", "support vectors", "violation over all rows", "same as locally"),
        )
        (X, y), (scale, C, gamma) = table("skin"), SETTINGS["skin"]
        options, watch = {"c": C, "gamma": gamma, "scale": scale}, Watch(client, "Checking, round 2")
        model = train(_write_folder(folder / "skin", X, y), watch, scheduler=address, **options)
        assert watch.victim is None
        whole = train(_write_folder(folder / "whole", X, y, 1) / "0.parquet", **options)
        row(
            "train on skin",
            f"{len(y):,} rows",
            len(watch.rounds),
            f"{model.size['n_support']:,}",
            f"{_gap(model, X, y, C):.5f}",
            f"{(model.predict(X) == whole.predict(X)).mean():.3%} of labels",
        )

        rows = _write_folder(folder / "rows", *_synthetic_rows())
        model = train(rows, training := Watch(), scheduler=address)
        scene, maps = _write_scene(folder / "scene.tif"), [folder / f"{name}.tif" for name in "abc"]
        start = time.perf_counter()
        workflows.predict(model, scene, maps[0], scheduler=address)
        mapping = time.perf_counter() - start
        watch = Watch(client, "Mapping")
        workflows.predict(model, scene, maps[1], scheduler=address, progress=watch)
        assert watch.victim is None
        workflows.predict(model, scene, maps[2])
        with rasterio.open(maps[1]) as remote, rasterio.open(maps[2]) as local:
            same = (remote.read() == local.read()).mean()
        vectors = f"{model.size['n_support']:,}"
        row("map", f"{SIDE**2:,} pixels", "", vectors, "", f"{same:.3%} of pixels")

        _print_costs(training, mapping, len(client.cluster.workers), vectors)


def _print_costs(training, mapping, threads, vectors):
    seconds, n_rounds = training.seconds, len(training.rounds)
    heading(
        f"A billion rows or pixels, from {ROWS:,} rows of {FEATURES} features and {vectors} support vectors",
        *(
            "stage",
            "measured",
            "a second on each thread",
            f"a billion on {threads} threads",
            "on 100 threads",
        ),
    )
    for stage, measured, count in (
        ("classes and scaling", seconds["Reading"], ROWS),
        ("sampling", seconds["Sampling"], ROWS),
        ("one round of checking", seconds["Checking"] / n_rounds, ROWS),
        (f"all {n_rounds} rounds", seconds["Checking"], ROWS),
        ("mapping", mapping, SIDE**2),
    ):
        rate = count / measured / threads
        row(
            stage,
            _span(measured),
            f"{rate / 1e6:.2g} million",
            *(_span(1e9 / rate / n) for n in (threads, 100)),
        )
    on_sample = sum(seconds[stage] for stage in ("Tuning", "Training", "Testing"))
    for stage, measured in (("tuning and testing", on_sample), ("solving", seconds["Solving"])):
        row(stage, _span(measured), "", _span(measured), _span(measured))


def _span(seconds):
    size, unit = (3600, "h") if seconds >= 6000 else (60, "min") if seconds >= 100 else (1, "s")
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"


@contextmanager
def _local_cluster():
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=max(thread_count(None), 2), **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _synthetic_rows():
    """Two classes with a narrow gap along a curved border."""
    X = np.random.default_rng(0).standard_normal((ROWS * 9 // 8, FEATURES), np.float32)
    side = X[:, 0] * X[:, 1] + X[:, 2]
    rows = np.flatnonzero(np.abs(side) > 0.1)[:ROWS]
    return X[rows], (side[rows] > 0).astype(int)


def _write_folder(folder, X, y, n_files=FILES):
    folder.mkdir()
    frame = pd.DataFrame(X).add_prefix("x").assign(label=y)
    for number, rows in enumerate(np.array_split(np.arange(len(y)), n_files)):
        frame.iloc[rows].to_parquet(folder / f"{number}.parquet", index=False)
    return folder


def _write_scene(path):
    shape = {"count": FEATURES, "height": SIDE, "width": SIDE, "dtype": "float32", "tiled": True}
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)}
    with rasterio.open(path, "w", driver="GTiff", **shape, **place) as scene:
        scene.write(np.random.default_rng(1).standard_normal((FEATURES, SIDE, SIDE), np.float32))
    return path


def _gap(model, X, y, C):
    """LIBSVM's stopping measure for two classes, in plain float64. Copies of a row share their bounds."""
    svm = model.svm
    keys = [np.column_stack([model.scaled(X), y]), np.column_stack([svm.vectors, svm.dual_coef[0] < 0])]
    distinct, codes = np.unique(np.vstack(keys), axis=0, return_inverse=True)
    bounds = C * np.bincount(codes[: len(y)], minlength=len(distinct))
    alpha = np.bincount(codes[len(y) :], np.abs(svm.dual_coef[0]), len(distinct))
    assert (alpha <= bounds * (1 + 1e-9)).all()
    sums = [
        np.exp(-svm.kernel.gamma * cdist(part, svm.vectors, "sqeuclidean")) @ svm.dual_coef[0]
        for part in np.array_split(distinct[:, :-1], len(distinct) // 100)
    ]
    is_first, below, above = distinct[:, -1] == 0, alpha < bounds * (1 - 1e-9), alpha > 0
    residuals = np.where(is_first, 1.0, -1.0) - np.concatenate(sums)
    return (
        residuals[np.where(is_first, below, above)].max() - residuals[np.where(is_first, above, below)].min()
    )
