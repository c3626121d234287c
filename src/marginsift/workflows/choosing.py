"""Bands and features that are chosen with the training labels: `--bands COUNT` and `--features`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from marginsift.assessment.units import gap_blocks
from marginsift.classifiers.folds import stratified_sample
from marginsift.classifiers.tuned import TunedSVC
from marginsift.errors import InputError, Notify
from marginsift.features.layers import Layers
from marginsift.features.objects import Objects
from marginsift.features.spatial import STRENGTHS, Spatial
from marginsift.io.limits import check_limit
from marginsift.io.scene import Scene
from marginsift.model.samples import Samples
from marginsift.model.scaling import Scaling
from marginsift.options import TrainOptions
from marginsift.parallel import Progress, ProgressCallback
from marginsift.scenes.sampling import read_pixels

_TRIAL_ROWS = 3000
_TRIAL_CS, _TRIAL_GAMMAS = [1, 16, 256], np.array([1 / 16, 1 / 2])
_WHITENING_PIXELS = 20_000


def choose_features(
    samples: Samples,
    scene: Scene | None,
    part: np.ndarray,
    options: TrainOptions,
    progress: ProgressCallback | None,
    notify: Notify,
) -> Samples:
    """The samples with the features that `options` ask for. Only the labels of `part` are used."""
    if options.band_count:
        samples = _with_fewer_bands(samples, part, options, progress, notify)
    if options.features not in ("objects", "spatial"):
        return samples
    if scene is None:
        raise InputError(f"--features {options.features} needs a scene, and this is a table. Leave it out.")
    assert samples.pixels is not None
    pixels, bands = samples.pixels, samples.inputs.used

    def read(
        pixels: np.ndarray, layers: Layers | None, progress: ProgressCallback | None = None
    ) -> np.ndarray:
        return read_pixels(scene, pixels, bands, progress, layers)

    nearby = _pixels_around(pixels, scene, options.seed)
    survey = read(nearby, None)
    is_valid = ~np.isnan(survey).any(axis=1)
    nearby, survey = nearby[is_valid], survey[is_valid]
    if options.features == "objects":
        layers: Layers | None = Objects.fit(survey)
    else:
        folds = samples.unit_name
        if folds.startswith("blocks") and (gaps := gap_blocks(pixels, scene.grid.height, scene.grid.width)):
            samples = replace(samples, tuning_units=gaps[0])
            folds = f"blocks of {gaps[1]} x {gaps[1]} pixels, as wide as the gaps between the labels"
        layers, verdict = _best_smoothing(samples, part, nearby, survey, read, options, progress)
        notify(f"Smoothing: {verdict}. The folds were of {folds}.")
    if layers is None:
        return samples
    count = len(pixels) * len(layers.names)
    check_limit(scene.name, "training values (pixels times bands)", count, "Label fewer pixels.")
    return replace(samples, X=read(pixels, layers, progress), features=layers.kind, layers=layers)


def _with_fewer_bands(
    samples: Samples,
    part: np.ndarray,
    options: TrainOptions,
    progress: ProgressCallback | None,
    notify: Notify,
) -> Samples:
    from marginsift.bands import choose_bands

    inputs, count = samples.inputs, options.band_count or 0
    if count > len(inputs.used):
        raise InputError(
            f"--bands {count} asks for that many bands, and there are {len(inputs.used)} to choose from. "
            "Give a smaller count, or a list such as 2,5-8."
        )
    kept = choose_bands(
        samples.X[part],
        samples.y[part],
        count,
        groups=samples.units[part],
        random_state=options.seed,
        n_jobs=options.jobs,
        progress=progress,
    )
    ranges = None if inputs.ranges is None else inputs.ranges[:, kept]
    inputs = replace(inputs, used=[inputs.used[place] for place in kept], ranges=ranges)
    notify(f"Chosen without the test data: --bands {','.join(str(place + 1) for place in inputs.columns)}")
    return replace(samples, X=samples.X[:, kept], inputs=inputs)


def _pixels_around(pixels: np.ndarray, scene: Scene, seed: int) -> np.ndarray:
    """A sample of the pixels, labelled or not, in the 128-pixel squares of some of the labelled ones."""
    random, (_, _, height, width) = np.random.default_rng(seed), scene.grid
    rows, columns = np.divmod(random.choice(pixels, 32), width)
    squares = [
        np.add.outer(np.arange(top, min(top + 128, height)) * width, np.arange(left, min(left + 128, width)))
        for top, left in np.unique(np.column_stack([rows, columns]) // 128 * 128, axis=0)
    ]
    around = random.permutation(np.concatenate([square.ravel() for square in squares]))
    return np.union1d(around[:_WHITENING_PIXELS], rows * width + columns)


def _best_smoothing(
    samples: Samples,
    part: np.ndarray,
    nearby: np.ndarray,
    survey: np.ndarray,
    read: Callable[[np.ndarray, Layers], np.ndarray],
    options: TrainOptions,
    progress: ProgressCallback | None,
) -> tuple[Spatial | None, str]:
    """The filter that scores best in cross-validation, or None if the bands themselves do, and why."""
    assert samples.pixels is not None
    rows = np.flatnonzero(part)
    rows = rows[stratified_sample(samples.y[rows], _TRIAL_ROWS, np.random.RandomState(options.seed))]

    def score(X: np.ndarray) -> float:
        X = Scaling.fit(X, options.scale).apply(X)
        gammas = _TRIAL_GAMMAS / (X.var(axis=0).sum() or 1)
        search = TunedSVC(
            C=_TRIAL_CS, gamma=gammas, cv=5, refit=False, n_jobs=options.jobs, random_state=options.seed
        )
        return search.fit(X, samples.y[rows], groups=samples.groups[rows]).best_score_

    recipes: dict[str, Spatial | None] = {"none": None}
    scores = {"none": score(samples.X[rows])}
    if np.isnan(scores["none"]):
        return None, "none, since too few labels lie apart to test a filter on"
    for strength, (_, components) in STRENGTHS.items():
        if progress:
            progress(Progress("Trying filters", len(scores) / (len(STRENGTHS) + 1)))
        plain = Spatial.fit(survey, strength)
        around, X = np.split(read(np.concatenate([nearby, samples.pixels[rows]]), plain), [len(nearby)])
        recipes[strength] = recipe = plain.whitened(around, components)
        scores[strength] = score(X @ recipe.projection)
    best = max(scores, key=scores.__getitem__)
    tried = ", ".join(f"{strength} {value:.1%}" for strength, value in scores.items())
    return recipes[best], f"{best}, by cross-validation ({tried})"
