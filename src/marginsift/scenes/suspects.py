"""Bands that were probably not meant as features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from marginsift.errors import InputError, Notify, listing
from marginsift.io.files import is_array
from marginsift.io.names import describe
from marginsift.io.scene import Scene

_MOST_CODES = 12
_FEWEST_MEASUREMENTS = 50


def refuse_labels_as_band(scene: Scene, labels: Path) -> None:
    """A pattern such as *.tif easily takes in the label raster, and the model would then copy it."""
    path = Path(labels)
    if not is_array(path) and path.exists() and any(path.samefile(own) for own in scene.files):
        raise InputError(f"{labels} is both the labels and a file of the image. Leave it out of the image.")


def name_coded_bands(scene: Scene, bands: Sequence[int], values: np.ndarray, notify: Notify) -> None:
    """Name the bands that hold a few whole numbers among measurements. `values` has a column for each."""
    levels = [np.unique(column[~np.isnan(column)]) for column in values.T]
    if max(map(len, levels)) < _FEWEST_MEASUREMENTS:
        return
    coded = [
        (band, own)
        for band, own in zip(bands, levels, strict=True)
        if 0 < len(own) <= _MOST_CODES and (len(own) == 1 or (own % 1 == 0).all())
    ]
    if coded:
        found = (
            f"{describe(scene.names, b)} has only {' '.join(map('{:g}'.format, own))}" for b, own in coded
        )
        notify(
            f"Used as features, but like a cloud mask, a quality flag or a dead band: {listing(found)}. "
            f"If they are, add --exclude {','.join(str(band + 1) for band, _ in coded)}."
        )
