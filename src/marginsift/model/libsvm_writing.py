"""Writing an SVM as a model file for LIBSVM's svm-predict, with a range file for svm-scale if need be."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from marginsift.engine.machine import Machine
from marginsift.errors import InputError
from marginsift.model.exportable import Exportable
from marginsift.model.legend import Legend
from marginsift.model.libsvm_reading import KERNELS


def integer_labels(legend: Legend) -> list[int]:
    """LIBSVM's label for each class: its value in a map, unless those overflow a C int."""
    values = legend.values
    return values if all(abs(value) < 2**31 for value in values) else list(range(1, len(values) + 1))


def needs_ranges(svm: Exportable) -> bool:
    """Whether rows must pass through svm-scale, since no LIBSVM model does the same on raw rows."""
    name = svm.machine.kernel.name
    if name == "rbf":  # A distance takes in every feature, and all on one scale.
        return len(svm.used) < svm.width or bool(np.ptp(svm.scale))
    return name != "linear" and bool(svm.offset.any())


def write_libsvm(svm: Exportable, labels: list[int], path: Path, range_path: Path) -> None:
    """Write the model file, and the range file if `needs_ranges`."""
    machine = svm.machine
    if svm.mixing is not None:
        if machine.kernel.name == "rbf":
            raise InputError(
                "LIBSVM cannot hold an RBF model of --features ycbcr, since svm-scale cannot mix red, green "
                "and blue. Export to a name that ends in .onnx, or train with --features bands."
            )
        machine = replace(machine, vectors=machine.vectors @ svm.mixing.T)
    if needs_ranges(svm):
        _write(range_path, _range_lines(svm))
    else:
        machine = _on_raw_rows(machine, svm.offset, svm.scale)
    _write(path, _model_lines(machine, [labels[number] for number in svm.order], svm.used))


def _on_raw_rows(machine: Machine, offset: np.ndarray, scale: np.ndarray) -> Machine:
    """Fold the scaling into the SVM."""
    kernel = machine.kernel
    if kernel.name == "rbf":
        kernel = kernel._replace(gamma=kernel.gamma / scale[0] ** 2)
        return replace(machine, kernel=kernel, vectors=machine.vectors * scale + offset)
    vectors = machine.vectors / scale
    return replace(machine, vectors=vectors, intercept=machine.intercept - machine.combine(vectors) @ offset)


def _range_lines(svm: Exportable) -> Iterator[str]:
    ranges = np.zeros((svm.width, 2))  # svm-scale drops a feature whose range is empty
    ranges[svm.used] = np.c_[svm.offset - svm.scale, svm.offset + svm.scale]
    yield from ("x", "-1 1")
    yield from (_line(index, *ends) for index, ends in enumerate(ranges.tolist(), 1))


def _model_lines(machine: Machine, labels: list[int], used: np.ndarray) -> Iterator[str]:
    name, gamma, degree, coef0 = machine.kernel
    yield "svm_type c_svc"
    yield _line("kernel_type", next(theirs for theirs, ours in KERNELS.items() if ours == name))
    if name == "poly":
        yield _line("degree", degree)
    if name != "linear":
        yield _line("gamma", gamma)
    if name in ("poly", "sigmoid"):
        yield _line("coef0", coef0)
    yield _line("nr_class", len(labels))
    yield _line("total_sv", len(machine.vectors))
    yield _line("rho", *-machine.intercept)
    yield _line("label", *labels)
    if machine.sigmoids is not None:
        yield _line("probA", *machine.sigmoids[:, 0])
        yield _line("probB", *machine.sigmoids[:, 1])
    yield _line("nr_sv", *machine.n_support)
    yield "SV"
    rising = used.argsort()
    indices = (used[rising] + 1).tolist()
    for coefficients, vector in zip(machine.dual_coef.T, machine.vectors[:, rising], strict=True):
        entries = (f"{index}:{value}" for index, value in zip(indices, vector.tolist(), strict=True) if value)
        yield _line(*coefficients.tolist(), *entries)


def _line(*words: object) -> str:
    """Floats keep all their digits."""
    return " ".join(map(str, words))


def _write(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="ascii", newline="\n") as stream:
        stream.writelines(f"{line}\n" for line in lines)
