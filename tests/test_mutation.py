"""The mutation harness sees the faults that it is there to see."""

import sys

import pytest
from mutation import mutants, run

from marginsift.errors import InputError


def test_mutants_differ_and_follow_the_seed():
    sample = b"a,b,label\n1.5,20,x\n3,4.25,y\n"
    found = list(mutants(sample, 200, seed=1))
    assert found == list(mutants(sample, 200, seed=1)) != list(mutants(sample, 200, seed=2))
    assert len(set(found)) > 150


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")
def test_crashes_endless_loops_and_huge_allocations_fail():
    def read(data):
        if data == b"refuse":
            raise InputError("No.")
        while data == b"loop":
            pass
        return bytearray(2**30) if data == b"grow" else int(data)

    outcome = run(read, [b"1", b"refuse", b"loop", b"grow", b"crash"], seconds=0.1, megabytes=256)
    assert (outcome.accepted, outcome.refused) == (1, 1)
    assert list(outcome.failures.values()) == [b"loop", b"grow", b"crash"]
