"""Folders of Parquet files, and the optimality of a model over all their rows."""

from itertools import combinations

import numpy as np
import pandas as pd
from oracles import kernel_matrix


def frame_of(X, y):
    return pd.DataFrame(X, columns=[f"x{k}" for k in range(X.shape[1])]).assign(cover=y)


def write_folder(folder, frame, n_files=6):
    folder.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), n_files)):
        frame.iloc[rows].to_parquet(folder / f"part-{number}.parquet", index=False)
    return folder


def gap_over_all_rows(machine, X, labels, bounds):
    """LIBSVM's stopping measure in float64, of a feasible solution. Copies of a row share their bounds."""
    owners = np.arange(len(machine.n_support)).repeat(machine.n_support)
    keys = np.vstack([np.column_stack([X, labels]), np.column_stack([machine.vectors, owners])])
    distinct, codes = np.unique(keys, axis=0, return_inverse=True)
    bounds = np.bincount(codes[: len(X)], np.broadcast_to(bounds, len(X)), len(distinct))
    kernel, gaps = kernel_matrix(distinct[:, :-1], machine.vectors, *machine.kernel), []
    for number, (i, j) in enumerate(combinations(range(len(machine.n_support)), 2)):
        coefficients = machine.dual_coef[j - 1] * (owners == i) + machine.dual_coef[i] * (owners == j)
        rows = np.isin(distinct[:, -1], (i, j)) & (bounds > 0)
        signs = np.where(distinct[:, -1] == i, 1.0, -1.0)
        alpha = signs * np.bincount(codes[len(X) :], coefficients, len(distinct))
        assert (alpha >= 0).all()
        assert (alpha <= bounds * (1 + 1e-9)).all()
        assert abs(coefficients.sum()) <= 1e-9 * np.abs(coefficients).sum()
        residuals, below, above = signs - kernel @ coefficients, alpha < bounds * (1 - 1e-9), alpha > 0
        top = residuals[rows & np.where(signs > 0, below, above)].max()
        bottom = residuals[rows & np.where(signs > 0, above, below)].min()
        gaps += [top - bottom, top - machine.intercept[number], machine.intercept[number] - bottom]
    return max(gaps)
