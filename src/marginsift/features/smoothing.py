"""The recursive edge-preserving filter of Gastal and Oliveira (2011).

E. Gastal, M. Oliveira, "Domain transform for edge-aware image and video processing". Neighbours lie
`d = 1 + (reach / contrast) * step` apart, where `step` is the guide's change between them. A pass along
a row or column replaces each value by `J[n] = I[n] + a**d * (J[n - 1] - I[n])`, there and back, with
`a = exp(-sqrt(2) / sigma)`. Sigma halves in each round.
"""

import numpy as np

from marginsift.compilation import compiled

_ROUNDS = 3
# The first round's share of `reach`, such that the rounds' variances add up to its square.
_FIRST_SIGMA = 3**0.5 * 2 ** (_ROUNDS - 1) / (4**_ROUNDS - 1) ** 0.5
_LEAST_EXPONENT = -30  # smaller weights give denormal products, which are slow


def guide_steps(guide: np.ndarray) -> np.ndarray:
    """Each pixel's change from that above and that to the left, as a mean over the last axis of `guide`.

    It is infinite beside NaN, so that nothing passes into or through nodata.
    """
    steps = np.full((2, *guide.shape[:2]), np.inf, np.float32)
    steps[0, 1:] = np.abs(np.diff(guide, axis=0)).mean(axis=2)
    steps[1, :, 1:] = np.abs(np.diff(guide, axis=1)).mean(axis=2)
    return np.where(np.isnan(steps), np.inf, steps)


def smooth(image: np.ndarray, steps: np.ndarray, reach: float, contrast: float) -> np.ndarray:
    """Smooth an image (rows, columns, channels) over about `reach` pixels, but not across `contrast`."""
    result = np.array(image, np.float32, order="C")
    exponents = -(2**0.5) / _FIRST_SIGMA * (1 / reach + steps / contrast)
    for _ in range(_ROUNDS):
        down, across = np.exp(np.where(exponents > _LEAST_EXPONENT, exponents, -np.inf)).astype(np.float32)
        _there_and_back(result, across, 0, 1)
        _there_and_back(result, down, 1, 0)
        exponents = 2 * exponents
    return result


@compiled
def _there_and_back(image: np.ndarray, weights: np.ndarray, down: int, right: int) -> None:
    """Pass in the direction (down, right) and back. A pixel's weight links it to the one before."""
    height, width, depth = image.shape
    for i in range(down, height):
        for j in range(right, width):
            here, before, weight = image[i, j], image[i - down, j - right], weights[i, j]
            for k in range(depth):
                here[k] += weight * (before[k] - here[k])
    for i in range(height - 1, down - 1, -1):
        for j in range(width - 1, right - 1, -1):
            here, before, weight = image[i, j], image[i - down, j - right], weights[i, j]
            for k in range(depth):
                before[k] += weight * (here[k] - before[k])
