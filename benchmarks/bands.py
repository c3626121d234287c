"""Band selection on Indian Pines: the paper's groups A to D, and against simpler choices and tools."""

import time
import warnings

import numpy as np
from hyperspectral_data import SEEDS, field_split, indian_pines, nearest_label, random_split
from measuring import duration, fastest, heading, row
from sklearn.inspection import permutation_importance
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from marginsift import TunedSVC
from marginsift.bands import NetworkClassifier, SensitivitySelector, SubspaceSelector, choose_bands
from marginsift.parallel import map_threads, thread_count


def group_d_bands(X_train, y_train, n_bands, seed, start="de", groups=None):
    """The columns that one network's threshold leaves of `n_bands` from the subspaces."""
    columns = SubspaceSelector(n_bands).fit(X_train).get_support(indices=True)
    selector = SensitivitySelector(n_networks=1, start=start, random_state=seed)
    return columns[selector.fit(X_train[:, columns], y_train, groups).get_support()]
