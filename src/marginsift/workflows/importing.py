"""Taking a model in any of its forms, and fitting one of LIBSVM to data whose width it does not know."""

import os
from typing import Any

from marginsift.errors import InputError, Notify
from marginsift.io.files import PathLike
from marginsift.model import Model, load
from marginsift.model.libsvm_reading import LibsvmModel


def open_model(model: Any, range_file: PathLike | None, notify: Notify) -> tuple[Model, list[PathLike]]:
    """The `Model` of a model, a fitted estimator or a path, and the files that it was read from."""
    if not isinstance(model, str | os.PathLike):
        if range_file is not None:
            raise InputError("A range file goes with the path of a LIBSVM model. Leave out range_file.")
        return model if isinstance(model, Model) else Model.from_estimator(model), []
    loaded = load(model, range_file=range_file)
    if not isinstance(loaded, LibsvmModel) or loaded.range_file is None:
        return loaded, [model]
    notify(
        f"The model takes raw features, and scales them by {loaded.range_file}. "
        "For data that svm-scale has scaled, add --range-file none."
    )
    return loaded, [model, loaded.range_file]


def widened(model: Model, count: int, notify: Notify) -> Model:
    """A model of LIBSVM for `count` features, which may be more than it mentions. Others are as they were."""
    return model.widened(count, notify) if isinstance(model, LibsvmModel) else model
