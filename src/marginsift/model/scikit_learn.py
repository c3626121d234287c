"""Fitted scikit-learn estimators, taken apart into a scaling and an SVM."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from marginsift.engine.kernel import NAMES, Kernel
from marginsift.engine.machine import Machine
from marginsift.errors import InputError
from marginsift.model.libsvm_reading import check_dense_size
from marginsift.model.scaling import Scaling


class Steps(NamedTuple):
    """What an estimator does to a row: the `scalers` in turn, and then the `classifier`."""

    scalers: list[Scaling]
    classifier: Any
    names: list[str] | None

    @classmethod
    def of(cls, estimator: Any) -> "Steps":
        """Look inside pipelines and fitted searches."""
        *before, classifier = steps = list(_steps(estimator)) or [estimator]
        names = getattr(estimator, "feature_names_in_", getattr(steps[0], "feature_names_in_", None))
        return cls(list(map(_scaling, before)), classifier, None if names is None else list(map(str, names)))

    def scaling(self, n_features: int) -> Scaling:
        """All the scalers as one."""
        offset, scale = Scaling.identity(n_features)
        for step in self.scalers:
            offset, scale = offset + scale * step.offset, scale * step.scale
        return Scaling(offset, scale)


def is_fitted_svc(classifier: Any) -> bool:
    """Whether this is a fitted `SVC` or `NuSVC` of scikit-learn."""
    return isinstance(classifier, svm.SVC | svm.NuSVC) and hasattr(classifier, "support_vectors_")


def svm_of(svc: Any) -> tuple[Machine, dict[str, Any]]:
    """The SVM of a fitted `SVC` or `NuSVC`, and the record of its training."""
    name = type(svc).__name__
    if svc.kernel not in NAMES:
        raise InputError(
            f"This {name} has a precomputed or callable kernel, which a model cannot hold. "
            "Fit it with rbf, linear, poly or sigmoid."
        )
    if len(svc.n_support_) != len(svc.classes_):
        raise InputError(
            f"This {name} has a class whose rows all weigh 0, which leaves its labels out of step with its "
            "support vectors. Fit it without those rows."
        )
    vectors = svc.support_vectors_
    if sparse.issparse(vectors):
        check_dense_size(f"This {name}", vectors.shape[0], vectors.shape[1], vectors.nnz)
    sign = -1.0 if len(svc.classes_) == 2 else 1.0  # scikit-learn turns LIBSVM's signs round
    slopes, offsets = (getattr(svc, part, ()) for part in ("_probA", "_probB"))
    try:
        machine = Machine(
            kernel=Kernel(svc.kernel, float(svc._gamma), int(svc.degree), float(svc.coef0)),
            vectors=_dense(vectors),
            n_support=np.asarray(svc.n_support_),
            dual_coef=sign * _dense(svc.dual_coef_),
            intercept=sign * np.ravel(svc.intercept_),
            sigmoids=np.c_[slopes, offsets] if len(slopes) else None,
            break_ties=bool(svc.break_ties),
        )
    except (AttributeError, ValueError) as error:
        raise InputError(f"This {name} cannot be read ({error}). Fit scikit-learn's own SVC.") from error
    cost = (
        {"nu": float(svc.nu)} if isinstance(svc, svm.NuSVC) else {"C": min(float(svc.C), sys.float_info.max)}
    )
    return machine, {"trained_by": "scikit-learn", **cost, "gamma": machine.kernel.gamma}


def _steps(estimator: Any) -> Iterator[Any]:
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            # imbalanced-learn's samplers act in training alone.
            if step not in (None, "passthrough") and not hasattr(step, "fit_resample"):
                yield from _steps(step)
    elif hasattr(estimator, "best_estimator_"):
        yield from _steps(estimator.best_estimator_)
    else:
        yield estimator


def _scaling(step: Any) -> Scaling:
    name = type(step).__name__
    if type(step) not in (StandardScaler, MinMaxScaler) or getattr(step, "clip", False):
        raise InputError(
            f"This pipeline's step {name} cannot be part of a model, which holds only StandardScaler, and "
            "MinMaxScaler without clip. Apply that step to the data, and give the steps after it."
        )
    if not hasattr(step, "scale_"):
        raise InputError(f"This pipeline's step {name} is not fitted. Fit the pipeline first.")
    if isinstance(step, MinMaxScaler):
        scale = 1 / step.scale_.astype(np.float64)
        return Scaling(-step.min_ * scale, scale)
    zeros, ones = Scaling.identity(step.n_features_in_)
    return Scaling(step.mean_ if step.with_mean else zeros, step.scale_ if step.with_std else ones)


def _dense(array: Any) -> np.ndarray:
    return np.array(array.toarray() if sparse.issparse(array) else array, np.float64)
