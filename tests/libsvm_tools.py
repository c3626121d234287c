"""LIBSVM's own programs, run on arrays."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-predict"), reason="libsvm-tools is not installed")


def write_rows(path, X, y=None, first=1):
    """Rows in LIBSVM's sparse format, with all their digits."""
    with Path(path).open("w") as stream:
        for label, row in zip(np.zeros(len(X), int) if y is None else y, X.tolist(), strict=True):
            print(label, *(f"{k}:{value}" for k, value in enumerate(row, first) if value), file=stream)
    return Path(path)


def tool(*arguments):
    return subprocess.run(list(map(str, arguments)), check=True, capture_output=True, timeout=300).stdout


def svm_train(folder, X, y, options="", scale=None, first=1):
    """The model file. With the options `scale`, the rows pass through svm-scale, which leaves a.range."""
    rows = write_rows(folder / "train", X, y, first)
    if scale is not None:
        rows.write_bytes(tool("svm-scale", *scale.split(), "-s", folder / "a.range", rows))
    tool("svm-train", "-q", *options.split(), rows, folder / "a.model")
    return folder / "a.model"


def svm_predict(model, X, probability=False, first=1):
    """The labels of raw rows, or their probabilities by sorted class. A range file is applied first."""
    rows, out = write_rows(model.with_name("rows"), X, first=first), model.with_name("labels")
    if model.with_suffix(".range").exists():
        rows.write_bytes(tool("svm-scale", "-r", model.with_suffix(".range"), rows))
    tool("svm-predict", "-b", int(probability), rows, model, out)
    if not probability:
        return np.loadtxt(out, ndmin=1).astype(np.int64)
    labels = np.array(out.read_text().splitlines()[0].split()[1:], int)
    return np.loadtxt(out, skiprows=1)[:, 1:][:, labels.argsort()]
