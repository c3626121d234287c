"""Reading the model file of LIBSVM's svm-train, and the range file of its svm-scale (Chang and Lin 2011)."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np

from marginsift.engine.kernel import Kernel
from marginsift.engine.machine import Machine
from marginsift.errors import InputError, ModelFileError, Notify, counted
from marginsift.io.files import PathLike, existing
from marginsift.io.limits import check_limit
from marginsift.model.inputs import Inputs
from marginsift.model.legend import Legend
from marginsift.model.magnitudes import check_magnitudes
from marginsift.model.ranked import with_sorted_classes
from marginsift.model.recipe import Model
from marginsift.model.scaling import Scaling

KERNELS = {"linear": "linear", "polynomial": "poly", "rbf": "rbf", "sigmoid": "sigmoid"}
"""Our name for each of LIBSVM's."""

_KEYS = "svm_type kernel_type degree gamma coef0 nr_class total_sv rho label probA probB nr_sv"
_NOT_CLASSIFIERS = {"one_class": "one-class", "epsilon_svr": "regression", "nu_svr": "regression"}
_ENTRIES = re.compile(rb"(?:\d++:[^\s:]++\s*+)*+")
_BOM = b"\xef\xbb\xbf"
# Support vectors are held dense. Past the first count of numbers, one in so many must be stored.
_FEW_NUMBERS, _SPARSEST = 2**24, 100


@dataclass(frozen=True, eq=False, repr=False)
class LibsvmModel(Model):
    """A model from LIBSVM's file, which omits zeros and so may not know the last features of the data.

    Attributes
    ----------
    range_file : Path or None
        The file that gave the scaling.
    first_index : {0, 1}
        The index of the first feature.
    """

    range_file: Path | None = None
    first_index: int = 1

    def widened(self, count: int, notify: Notify | None = None) -> Model:
        """The model for rows of `count` features, if those are more, which treats the rest as LIBSVM does."""
        known = len(self.inputs.names)
        if count <= known:
            return self
        check_limit("The data", "bands or columns", count, "Give the features that the model was trained on.")
        if notify:
            notify(
                f"The data has {count} features, and the LIBSVM model mentions {known}. "
                f"The rest are {'left out' if self.range_file else 'taken to have been 0 in training'}."
            )
        if self.range_file:  # svm-scale drops what has no range
            return replace(self, inputs=replace(self.inputs, names=[""] * count))
        machine = replace(self.svm, vectors=np.pad(self.svm.vectors, ((0, 0), (0, count - known))))
        inputs = Inputs([""] * count, list(range(count)))
        return replace(self, inputs=inputs, scaling=Scaling.identity(count), machine=machine)

    def predict(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        return Model.predict(self._for_rows(X), X, n_jobs=n_jobs)

    def predict_proba(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        return Model.predict_proba(self._for_rows(X), X, n_jobs=n_jobs)

    def decision_function(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        return Model.decision_function(self._for_rows(X), X, n_jobs=n_jobs)

    def _for_rows(self, X: Any) -> Model:
        shape = np.shape(X)
        return self.widened(shape[1], lambda notice: warn(notice, stacklevel=5)) if len(shape) == 2 else self


def is_libsvm(path: PathLike) -> bool:
    """Whether the file starts as a LIBSVM model does."""
    with suppress(OSError), Path(path).open("rb") as stream:
        return stream.read(64).removeprefix(_BOM).lstrip().startswith(b"svm_type")
    return False


def range_path(model: PathLike) -> Path:
    """The range file that belongs to a model file, as LIBSVM's easy.py names the two."""
    return Path(model).with_suffix(".range")


def check_dense_size(source: object, n_vectors: int, n_features: int, n_stored: int) -> None:
    """Refuse sparse support vectors that would take far more memory as a matrix."""
    check_limit(source, "bands or columns", n_features, "Predict with the program that trained it.")
    if n_vectors * n_features > max(_FEW_NUMBERS, _SPARSEST * n_stored):
        raise InputError(
            f"{source} has {counted(n_vectors, 'support vector')} of {n_features:,} features, of which fewer "
            f"than the limit of 1 in {_SPARSEST} are not 0. Predict with the program that trained it."
        )


def read_libsvm(path: PathLike, range_file: PathLike | None = None) -> LibsvmModel:
    """Read a classifier. `range_file` is a path, 'none', or None for the one beside it, if there is one."""
    with _lines(path, "a LIBSVM model", "svm-train") as lines:
        header = _header(path, lines)
        machine, labels, first = _machine(path, header, list(lines))
    width = machine.vectors.shape[1]
    inputs, scaling = Inputs([""] * width, list(range(width))), Scaling.identity(width)
    training = {"trained_by": "LIBSVM", "svm_type": header["svm_type"][0]}
    if range_file is None and range_path(path).is_file():
        range_file = range_path(path)
    source = None if range_file is None or str(range_file) == "none" else existing(range_file)
    if source:
        used, scaling = _read_ranges(source)
        if len(stray := np.setdiff1d(np.flatnonzero(machine.vectors.any(axis=0)) + first, used + 1)):
            raise ModelFileError(
                f"{source} has no range for feature {stray[0]}, which {path} uses, so they do not belong "
                "together. Give the right file, or none, with --range-file."
            )
        inputs = Inputs([""] * max(width, int(used.max()) + 1), used.tolist())
        n_stored = int(np.count_nonzero(machine.vectors))
        check_dense_size(path, len(machine.vectors), len(inputs.names), n_stored)
        vectors = np.pad(machine.vectors, ((0, 0), (0, len(inputs.names) - width + 1)))
        machine = replace(machine, vectors=vectors[:, used + 1 - first])
        training["range_file"] = source.name
    machine, legend = with_sorted_classes(machine, labels), Legend.of(np.sort(labels))
    model = LibsvmModel(
        inputs, scaling, machine, legend, training, range_file=source, first_index=1 if source else first
    )
    try:
        check_magnitudes(model)
    except ValueError as error:
        raise _damaged(path, "a LIBSVM model", "svm-train", error) from error
    return model


def _damaged(path: PathLike, what: str, program: str, error: Exception) -> ModelFileError:
    return ModelFileError(
        f"{path} is not {what}, or is damaged ({str(error)[:200]}). Give a file that {program} wrote."
    )


@contextmanager
def _lines(path: PathLike, what: str, program: str) -> Iterator[Iterator[bytes]]:
    """The lines that are not blank. A ValueError within the block is blamed on the file."""
    try:
        data = Path(path).read_bytes().removeprefix(_BOM)
        if not data.endswith(b"\n"):
            raise ValueError("it ends within a line")
        with np.errstate(all="ignore"):
            yield filter(bytes.strip, data.splitlines())
    except InputError:
        raise
    except (OSError, OverflowError, ValueError) as error:
        raise _damaged(path, what, program, error) from error


def _header(path: PathLike, lines: Iterator[bytes]) -> dict[str, list[str]]:
    header: dict[str, list[str]] = {}
    for line in lines:
        key, *values = (word.decode("ascii") for word in line.split())
        if key == "SV":
            return header
        if key not in _KEYS.split() or key in header:
            raise ValueError(f"it has a stray line {key!r:.40}")
        header[key] = values
        if key == "svm_type" and (kind := _NOT_CLASSIFIERS.get("".join(values))):
            raise ModelFileError(
                f"{path} is a {kind} model, and marginsift only classifies. Train with svm-train -s 0 or 1."
            )
        if (key, values) == ("kernel_type", ["precomputed"]):
            raise ModelFileError(
                f"{path} has a precomputed kernel, and so holds no features. Train with svm-train -t 0 to 3."
            )
    raise ValueError("it has no support vectors")


def _machine(
    path: PathLike, header: dict[str, list[str]], lines: list[bytes]
) -> tuple[Machine, np.ndarray, int]:
    """The SVM, the labels in its order, and the index of its first feature."""

    def values(key: str, kind: type, count: int = 1) -> list[Any]:
        if len(header.get(key, ())) != count:
            raise ValueError(f"it needs a line {key} with {counted(count, 'value')}")
        return list(map(kind, header[key]))

    name, n_classes = KERNELS.get(values("kernel_type", str)[0]), values("nr_class", int)[0]
    if values("svm_type", str)[0] not in ("c_svc", "nu_svc") or name is None:
        raise ValueError("its type or its kernel is unknown")
    labels = np.array(values("label", int, n_classes), np.int64)
    check_limit(path, "classes", n_classes, "Check that the labels of training were classes.")
    if len(set(labels)) < max(n_classes, 2):
        raise ValueError("it needs two or more classes, all different")
    n_support, n_pairs = values("nr_sv", int, n_classes), n_classes * (n_classes - 1) // 2
    if not len(lines) == values("total_sv", int)[0] == sum(n_support):
        raise ValueError(f"it has {counted(len(lines), 'support vector')}, and its header another count")
    dual_coef, vectors, first = _vectors(path, lines, n_classes - 1)
    sigmoids = [values(key, float, n_pairs) for key in ("probA", "probB") if key in header]
    machine = Machine(
        kernel=Kernel(
            name,
            values("gamma", float)[0] if name != "linear" else 1.0,
            values("degree", int)[0] if name == "poly" else 3,
            values("coef0", float)[0] if name in ("poly", "sigmoid") else 0.0,
        ),
        vectors=vectors,
        n_support=np.array(n_support, np.int64),
        dual_coef=dual_coef,
        intercept=np.negative(values("rho", float, n_pairs)),
        sigmoids=np.transpose(sigmoids) if sigmoids else None,
    )
    # Our linear kernel moves the origin, which changes nothing only if each pair's coefficients sum to 0.
    imbalance = np.abs(machine.combine(np.ones((len(lines), 1)))).max()
    if name == "linear" and imbalance > 1e-9 * np.abs(dual_coef).sum():
        raise ValueError("its coefficients do not sum to 0")
    return machine, labels, first


def _vectors(path: PathLike, lines: list[bytes], n_terms: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The coefficients, the dense vectors, and the index of their first feature."""
    coefficients, entries = [], []
    for number, line in enumerate(lines, 1):
        words = line.split(None, n_terms)
        rest = b"".join(words[n_terms:])
        if len(words) < n_terms or not _ENTRIES.fullmatch(rest):
            raise ValueError(f"support vector {number} is not coefficients followed by index:value")
        coefficients.append(np.array(words[:n_terms], np.float64))
        entries.append(np.array(rest.replace(b":", b" ").split(), np.float64))
    rows = np.arange(len(lines)).repeat([len(line) // 2 for line in entries])
    if not len(rows):
        raise ValueError("its support vectors have no features")
    indices, values = np.concatenate(entries).reshape(-1, 2).T
    if not (np.diff(indices)[np.diff(rows) == 0] > 0).all():
        raise ValueError("the indices of a support vector do not rise")
    first = int(indices.min() > 0)  # scikit-learn writes data with indices from 0, and svm-train takes it
    width = int(indices.max()) + 1 - first
    check_dense_size(path, len(lines), width, len(rows))
    vectors = np.zeros((len(lines), width))
    vectors[rows, indices.astype(np.int64) - first] = values
    return np.transpose(coefficients), vectors, first


def _read_ranges(path: Path) -> tuple[np.ndarray, Scaling]:
    """The positions of the features that svm-scale keeps, and their scaling."""
    with _lines(path, "a range file", "svm-scale -s") as lines:
        rows = [line.split() for line in lines]
        rows = rows[3:] if rows[:1] == [[b"y"]] else rows  # the range of the label
        if rows[:1] != [[b"x"]] or len(rows) < 3 or [*map(len, rows[1:])] != [2] + [3] * (len(rows) - 2):
            raise ValueError("it needs a line x, the two limits, and an index and range on each other line")
        (lower, upper), indices = map(float, rows[1]), np.array([int(row[0]) for row in rows[2:]], np.int64)
        low, high = np.array([row[1:] for row in rows[2:]], np.float64).T
        if indices.min() < 1 or not (np.diff(indices) > 0).all():
            raise ValueError("its indices do not rise from 1")
        check_limit(path, "bands or columns", int(indices.max()), "Give the model's own range file.")
        kept = low != high
        scale = (high - low)[kept] / (upper - lower)
        scaling = Scaling(low[kept] - lower * scale, scale)
        if not (kept.any() and np.isfinite(scaling).all() and (scale > 0).all()):
            raise ValueError("its ranges are not finite and rising")
        return indices[kept] - 1, scaling
