import numba
import numpy as np
import pytest

from marginsift.engine import simd

LANES = simd.lane_count(np.float64)


@numba.njit
def copy_lanes(source, start, target, place):
    simd.store(target, place, simd.load(source, start))


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="bounds are checked only by `make test-bounds`")
@pytest.mark.parametrize(("start", "place"), [(1, 0), (0, 1), (-1, 0), (0, -1)])
def test_vector_loads_and_stores_are_checked_too(start, place):
    source, target = np.ones(LANES + 2)[1:-1], np.zeros(LANES + 2)[1:-1]
    copy_lanes(source, 0, target, 0)
    assert target.all()
    with pytest.raises(IndexError):
        copy_lanes(source, start, target, place)
