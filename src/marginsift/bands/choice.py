"""A given number of bands."""

from typing import Any

import numpy as np

from marginsift.bands.subspaces import SubspaceSelector
from marginsift.parallel import ProgressCallback


def choose_bands(
    X: Any,
    y: Any,
    count: int,
    *,
    groups: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> np.ndarray:
    """The sorted positions of exactly `count` columns."""
    return SubspaceSelector(count).fit(X).get_support(indices=True)
