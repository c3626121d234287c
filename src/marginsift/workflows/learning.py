"""From samples to a model: split, scale, tune, select, score and refit."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from marginsift.assessment import ErrorMatrix, hold_out
from marginsift.classifiers.c45 import C45Classifier
from marginsift.classifiers.compact import CompactSVC
from marginsift.classifiers.folds import stratified_sample
from marginsift.classifiers.svc import SVC
from marginsift.engine.alternation import Bags
from marginsift.engine.one_against_rest import OneAgainstRest
from marginsift.engine.probability import fit_sigmoids
from marginsift.engine.rows import distinct_rows
from marginsift.errors import InputError, Notify, listing
from marginsift.features.spatial import Spatial
from marginsift.io.scene import Scene
from marginsift.model import Model
from marginsift.model.legend import Legend
from marginsift.model.samples import Samples
from marginsift.model.scaling import Scaling
from marginsift.options import TrainOptions
from marginsift.parallel import Progress, ProgressCallback, thread_count
from marginsift.report.accuracy import unit_intervals
from marginsift.workflows.budgeting import Budget, choose_budget, tune_on_growing_samples
from marginsift.workflows.choosing import choose_features

_FEWEST_TEST_UNITS = _FEWEST_TEST_PIXELS = 20
_BUFFER = 5  # pixels
_CALIBRATION_ROWS = 2000  # of each class


@dataclass(frozen=True)
class Split:
    """Which samples are tested on, a sentence on why, and whether the final model then learns them too."""

    test: np.ndarray
    design: str
    refit: bool = True


@dataclass(frozen=True)
class Fit:
    """A model of scaled features, the samples that it was trained on, and the settings."""

    model: Model
    rows: np.ndarray
    scaling: Scaling
    parameters: dict[str, Any]
    class_weight: list[float]
    converged: bool = True
    trial: "Fit | None" = None
    """The fit that was tested, if this one has learned the test samples too."""


def learn(
    samples: Samples,
    options: TrainOptions,
    progress: ProgressCallback | None,
    notify: Notify,
    split: Split | None = None,
    scene: Scene | None = None,
) -> tuple[Model, Fit]:
    """Train a model whose `training` says how it scored on units that neither tuning nor training saw.

    Features from a pixel's surroundings are read from `scene`.
    """
    learner = Learner(samples, options, progress)
    split = split or split_by_unit(samples, options.seed, notify)
    seen, final = ~split.test, ~split.test | split.refit
    learner.samples = samples = choose_features(samples, scene, seen, options, progress, notify)
    if scene and samples.features in ("objects", "spatial") and split.refit:
        split = _apart_from_training(samples, split, scene.grid.width, notify)
    test, parameters = split.test, learner.tune(seen)
    n_mapped = scene.grid.height * scene.grid.width if scene else 0
    if (budget := learner.set_budget(seen, parameters, int(final.sum()), n_mapped)).reason:
        notify(budget.reason)
    is_trial = bool((final & test).any())
    fit = trial = learner.fit(seen if is_trial else final, parameters, is_final=not is_trial)
    scored, predicted, design = np.flatnonzero(test), np.empty(0, np.intp), split.design
    if test.any():
        X_test, machine = trial.scaling.apply(samples.X[test]), trial.model.machine
        if isinstance(machine, OneAgainstRest) and samples.bags is not None and samples.pixels is None:
            # A table gives the class of each bag, which most of its rows need not have.
            _, first, numbers = np.unique(samples.bags[test], return_index=True, return_inverse=True)
            predicted = Bags(numbers).reduce(np.maximum, machine.scores(X_test, learner.threads)).argmax(1)
            scored, design = scored[first], f"{design} The accuracy is that of whole bags."
        else:
            predicted = machine.predict(X_test, learner.threads, learner.stage("Testing"))
        if len(np.unique(predicted)) == 1 < len(np.unique(samples.y[test])):
            notify(
                f"Every test sample was given the class {samples.classes[predicted[0]]}, so the accuracy is "
                "only that class's share. Check the labels and any clouds, or try --class-weight balanced."
            )
    if is_trial:
        fit = replace(learner.fit(final, parameters, is_final=True), trial=trial)

    model = fit.model
    training = describe_test(samples.y[scored], predicted, len(samples.classes), design) | {
        "n_samples": np.bincount(samples.y).tolist(),
        "n_trained": len(fit.rows),
        **({} if options.classifier == "svm" else model.training),
        **parameters,
        "tuned": [name for name in learner.tunable if name in parameters],
        "scale": learner.scale,
        "select": options.select,
        "class_weight": options.class_weight,
        "seed": int(options.seed),
        "converged": fit.converged,
    }
    if budget.max_support:
        training |= {"max_support": budget.max_support, "accuracy_cost": budget.accuracy_cost}
    if options.features == "spatial":
        training["smoothing"] = samples.layers.strength if isinstance(samples.layers, Spatial) else "none"
    if test.any():
        training["intervals"] = unit_intervals(
            samples.y[scored], predicted, samples.units[scored], len(samples.classes)
        )
    if options.select:
        before, after = np.bincount(samples.y[final]), np.bincount(samples.y[fit.rows])
        counts = (
            f"{name}: {b:,} to {a:,}" for name, b, a in zip(samples.classes, before, after, strict=True)
        )
        notify(f"{options.select} kept {after.sum():,} of {before.sum():,} samples ({listing(counts, 30)}).")
        training["n_kept"] = after.tolist()
        # Cross-validation on selected rows would calibrate on a sample of the hardest ones.
        sigmoids = learner.sigmoids(trial, test)
        if np.isnan(sigmoids).any():  # a class was not tested
            sigmoids = np.where(np.isnan(sigmoids), learner.sigmoids(fit, final), sigmoids)
        model = replace(model, machine=replace(model.svm, sigmoids=sigmoids))
    recipe: dict[str, Any] = {name: getattr(samples, name) for name in ("inputs", "features", "layers")}
    return replace(
        model, **recipe, scaling=fit.scaling, legend=Legend.of(samples.classes), training=training
    ), fit


def describe_test(truth: np.ndarray, predicted: np.ndarray, n_classes: int, design: str) -> dict[str, Any]:
    """The part of a model's `training` that says how it scored."""
    matrix = ErrorMatrix.of(truth, predicted, n_classes)
    return {
        "overall_accuracy": _defined(matrix.overall_accuracy),
        "kappa": _defined(matrix.kappa),
        "producers_accuracy": list(map(_defined, matrix.producers_accuracy)),
        "users_accuracy": list(map(_defined, matrix.users_accuracy)),
        "error_matrix": matrix.counts.tolist(),
        "test_design": design,
        "n_test": len(truth),
    }


class Learner:
    """Tuning and fitting on a part of the samples. Each step takes its scaling from that part alone."""

    def __init__(self, samples: Samples, options: TrainOptions, progress: ProgressCallback | None) -> None:
        self.samples, self.options, self.progress = samples, options, progress
        self.threads = thread_count(options.jobs)
        self.scale = "none" if options.classifier == "c45" else options.scale
        wanted = {"C": not options.c, "gamma": not options.gamma, "bag_size": options.classifier == "mi-svm"}
        # Any class may spill into the polygons of another. The bags of a table have a positive class.
        self._is_symmetric = samples.bags is None or samples.pixels is not None
        self.tunable = [name for name in wanted if wanted[name]]
        self._budget, self._selector = Budget(options.max_support and int(options.max_support)), None
        if options.select:
            from marginsift.workflows.selectors import named_selector

            self._selector = named_selector(options, len(samples.y), len(samples.classes))
        self._weights = class_weights(options.class_weight, samples.classes, np.bincount(samples.y))
        self.shared: dict[str, Any] = {
            "class_weight": options.class_weight and dict(enumerate(self._weights)),
            "n_jobs": options.jobs,
            "random_state": options.seed,
        }

    def stage(self, name: str) -> ProgressCallback | None:
        progress = self.progress
        return (lambda step: progress(Progress(name, step.fraction))) if progress else None

    def tune(self, part: np.ndarray) -> dict[str, Any]:
        """The arguments of the SVM: C and gamma, and after a Bayesian search its kernel. Others have none."""
        if self.options.classifier in ("c45", "network"):
            return {}
        given: dict[str, Any] = {"C": self.options.c, "gamma": self.options.gamma}
        if self.options.classifier == "mi-svm":
            from marginsift.workflows.bagging import tune_bags

            rows = self._scaled(part)[1], self.samples.y[part], self.samples.groups[part], self._bags(part)
            return tune_bags(
                *rows, **given, **self.shared, symmetric=self._is_symmetric, progress=self.stage("Tuning")
            )
        if None not in given.values() and self.options.tuner == "grid":
            return {name: float(value) for name, value in given.items()}
        rows = self._scaled(part)[1], self.samples.y[part], self.samples.groups[part]
        settings = self.shared | {"progress": self.stage("Tuning")}
        if self.options.tuner == "grid":
            return tune_on_growing_samples(*rows, given, settings)
        from marginsift.classifiers.bayesian import BayesianSVC

        return BayesianSVC(**given, refit=False, **settings).fit(*rows).best_params_

    def set_budget(self, part: np.ndarray, parameters: dict[str, Any], n_rows: int, n_mapped: int) -> Budget:
        """Limit the size of the SVM, if the options leave that open and the job is very large."""
        options = self.options
        is_open = options.classifier == "svm" and not (options.exact or options.max_support or options.select)
        if is_open and parameters.get("kernel", "rbf") == "rbf":
            rows = self._scaled(part)[1], self.samples.y[part], self.samples.groups[part]
            settings = _of_rbf(parameters) | self.shared | {"progress": self.stage("Sizing the model")}
            self._budget = choose_budget(*rows, n_rows, n_mapped, settings)
        return self._budget

    def fit(self, part: np.ndarray, parameters: dict[str, Any], is_final: bool) -> Fit:
        """Select, if that was asked for, and train."""
        (scaling, X), rows = self._scaled(part), np.flatnonzero(part)
        purpose = "" if is_final else " for the test"
        y, training = self.samples.y, self.stage(f"Training{purpose}")
        if self.options.classifier != "svm":
            fitted = self._other_than_svc(X, part, parameters, training)
            converged = bool(getattr(fitted, "converged_", True))
            return Fit(Model.from_estimator(fitted), rows, scaling, parameters, self._weights, converged)
        if size := self._budget.max_support:
            compact = CompactSVC(
                size, **_of_rbf(parameters), **self.shared, probability=is_final, progress=training
            )
            return Fit(
                Model.from_estimator(compact.fit(X, y[rows])), rows, scaling, parameters, self._weights
            )
        if self._budget.max_rows:
            kept = stratified_sample(y[rows], self._budget.max_rows, np.random.RandomState(self.options.seed))
            X, rows = X[kept], rows[kept]
        svc = SVC(**parameters, **self.shared)
        if self._selector is not None:
            from marginsift.workflows.selectors import offer

            selector = offer(self._selector, estimator=svc, progress=self.stage(f"Selecting{purpose}"))
            kept = selector.fit(X, y[rows], self.samples.groups[rows]).sample_indices_
            X, rows = X[kept], rows[kept]
        svc.set_params(probability=is_final and self._selector is None, progress=training).fit(X, y[rows])
        return Fit(Model.from_estimator(svc), rows, scaling, parameters, self._weights, bool(svc.converged_))

    def sigmoids(self, fit: Fit, part: np.ndarray) -> np.ndarray:
        """The sigmoids that calibrate `fit` on `part`, with NaN for the pairs that it lacks."""
        y, random = self.samples.y, np.random.default_rng(self.options.seed)
        members = [
            random.permutation(np.flatnonzero(part & (y == k))) for k in range(len(self.samples.classes))
        ]
        drawn = [fit.scaling.apply(self.samples.X[rows[:_CALIBRATION_ROWS]]) for rows in members]
        margins = [fit.model.svm.margins(X, np.full(len(X), k), self.threads) for k, X in enumerate(drawn)]
        return fit_sigmoids(margins, list(map(len, members)))

    def _other_than_svc(
        self, X: np.ndarray, part: np.ndarray, parameters: dict[str, Any], progress: ProgressCallback | None
    ) -> Any:
        y, shared = self.samples.y[part], self.shared | {"progress": progress}
        if self.options.classifier == "mi-svm":
            from marginsift.workflows.bagging import fit_bags

            return fit_bags(X, y, self._bags(part), parameters, **shared, symmetric=self._is_symmetric)
        if self.options.classifier == "network":
            from marginsift.bands import NetworkClassifier

            # Stopping on whole fields ends training early, and gains nothing on unseen ones.
            return NetworkClassifier(**shared).fit(X, y)
        del shared["random_state"]
        return C45Classifier(**shared).fit(X, y)

    def _bags(self, part: np.ndarray) -> np.ndarray | None:
        return None if self.samples.bags is None else self.samples.bags[part]

    def _scaled(self, part: np.ndarray) -> tuple[Scaling, np.ndarray]:
        X = self.samples.X[part]
        scaling = Scaling.fit(X, self.scale)
        return scaling, scaling.apply(X)


def class_weights(text: str | None, classes: np.ndarray, counts: np.ndarray) -> list[float]:
    """The weight of each class by `--class-weight`, where `counts` are the samples before any selection."""
    if text == "balanced":
        return (counts.mean() / counts).tolist()
    names, weights = [str(name) for name in classes], [1.0] * len(classes)
    for item in text.split(",") if text is not None else ():
        name, _, number = map(str.strip, item.rpartition("="))
        try:
            weights[names.index(name)] = weight = float(number)
        except ValueError:
            weight = math.nan
        if not 0 < weight < math.inf:
            raise InputError(
                f"--class-weight: {item!r} is not a class with a positive weight. Give 'balanced', or "
                f"such as {names[0]}=2. The classes are {listing(names, 30)}."
            )
    return weights


def split_by_unit(samples: Samples, seed: int, notify: Notify) -> Split:
    test = hold_out(samples.y, samples.units, random_state=seed)
    name = samples.unit_name
    if not test.any():
        return Split(test, f"Each class has too few {name} to set one aside for testing.")
    if len(untested := np.delete(samples.classes, samples.y[test])):
        notify(f"Trained but not tested, for lack of {name} to set aside: {listing(untested, 30)}.")
    n_tested, n_units = len(np.unique(samples.units[test])), len(np.unique(samples.units))
    caution = (
        " With so few, the figure is rough and varies with the seed." if n_tested < _FEWEST_TEST_UNITS else ""
    )
    return Split(
        test,
        f"Tested on {n_tested:,} of {n_units:,} {name} ({test.sum():,} of {len(test):,} samples), which "
        f"neither tuning nor training saw.{caution} The final model then learned from all labels.",
    )


def _apart_from_training(samples: Samples, split: Split, width: int, notify: Notify) -> Split:
    """The split without the test pixels that lie near a training pixel, or in one's object."""
    test, apart = split.test, split.test.copy()
    if samples.pixels is None or not test.any():
        return split
    places = np.column_stack(np.divmod(samples.pixels, width))
    distances = KDTree(places[~test]).query(places[test], p=np.inf, distance_upper_bound=_BUFFER + 1)[0]
    apart[test] = distances > _BUFFER
    more = "; the filter reaches further"
    if samples.features == "objects":
        objects, more = distinct_rows(samples.X)[1], " or in its object"
        apart &= ~np.isin(objects, objects[~test])
    n_apart, near = int(apart.sum()), f"lie within {_BUFFER} pixels of a training pixel{more}"
    if n_apart == test.sum():
        return split
    if n_apart < _FEWEST_TEST_PIXELS:
        design = f"Of {test.sum():,} samples set aside, {test.sum() - n_apart:,} {near}."
        return Split(np.zeros_like(test), f"{design} That leaves too few to test on.")
    if len(untested := np.setdiff1d(samples.y[test], samples.y[apart])):
        notify(
            "Trained but not tested, since all their test pixels lie near training pixels: "
            f"{listing(samples.classes[untested], 30)}."
        )
    return Split(apart, f"{split.design} Only {n_apart:,} test pixels were scored, since the others {near}.")


def _of_rbf(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: parameters[name] for name in ("C", "gamma")}


def _defined(measure: float) -> float | None:
    return None if math.isnan(measure) else float(measure)
