"""A class map that is read block by block."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from marginsift.features.layers import Core

NODATA = -1

Block = tuple[Core, np.ndarray]


class ClassBlocks(NamedTuple):
    """A map of class indices from 0, with `NODATA`, wherever it is kept."""

    read: Callable[[Core], np.ndarray]
    shape: tuple[int, ...]
    side: int = 1024

    def cores(self) -> Iterator[Core]:
        """The rows and columns of each block, row by row."""
        (height, width), side = self.shape, self.side
        for top in range(0, height, side):
            for left in range(0, width, side):
                yield slice(top, min(top + side, height)), slice(left, min(left + side, width))

    def framed(self, core: Core, margin: int) -> np.ndarray:
        """A block with `margin` pixels on each side, which are nodata beyond the map."""
        reads, pads = [], []
        for part, size in zip(core, self.shape, strict=True):
            before, after = min(margin, part.start), min(margin, size - part.stop)
            reads.append(slice(part.start - before, part.stop + after))
            pads.append((margin - before, margin - after))
        return np.pad(self.read((reads[0], reads[1])), pads, constant_values=NODATA)


def index_type(n_classes: int) -> np.dtype:
    """The smallest type for class indices and `NODATA`."""
    return np.min_scalar_type(-n_classes - 1)
