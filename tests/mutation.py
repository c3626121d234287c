"""Seeded damage to a file's bytes, and a runner that expects a reader to accept or clearly refuse it.

outcome = survive(through_file(tmp_path / "a.csv", read), [sample], count=300, seed=0)
assert not outcome.failures
"""

import random
import re
import resource
import signal
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from marginsift.errors import InputError

_MARKS = [
    *(bytes([mark]) for mark in b",;\t |:\n\r\"'{}[]%#@?\\=-+.e\0\xff"),
    b"\r\n",
    b"\xef\xbb\xbf",
    b"\xc3\xa9",
]
_NUMBERS = [
    *(str(number).encode() for number in (0, 1, -1, 255, 65536, 2**31 - 1, 2**31, 2**32, 2**63, 10**30)),
    *(b"1e999", b"-1e999", b"1e-999", b"nan", b"inf", b"0.5", b"1,5", b"", b"9" * 5000),
]
_WORDS = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\x80"]


def mutants(data: bytes, count: int, seed: int) -> Iterator[bytes]:
    """`count` copies of `data`, each with one to four changes to its bytes, numbers or lines."""
    draw = random.Random(seed)
    for _ in range(count):
        mutant = data
        for _ in range(draw.choice((1, 1, 2, 4))):
            mutant = _changed(mutant, draw)
        yield mutant


def _changed(data: bytes, draw: random.Random) -> bytes:
    # Half of the changes favour the start, where headers are.
    start = int(len(data) * draw.random() ** draw.choice((1, 2)))
    stop = min(len(data), start + draw.choice((1, 2, 8, 64)))
    kind = draw.randrange(10)
    if kind == 0:
        return data[:start]
    if kind == 1:
        lines = data.splitlines(keepends=True) or [b""]
        line = lines.pop(draw.randrange(len(lines)))
        lines.insert(draw.randrange(len(lines) + 1), line * draw.randrange(3))
        return b"".join(lines)
    if kind in (2, 3) and (number := re.compile(rb"[0-9][0-9.]*").search(data, start)):
        return data[: number.start()] + draw.choice(_NUMBERS) + data[number.end() :]
    new, stop = draw.choice(
        [
            (b"", stop),
            (data[start:stop] * draw.choice((2, 3, 50)), stop),
            (draw.randbytes(stop - start), stop),
            (bytes(byte ^ 1 << draw.randrange(8) for byte in data[start : start + 1]), start + 1),
            (draw.choice(_MARKS), start),
            (draw.choice(_MARKS), start + 1),
            (draw.choice(_WORDS), start + 4),
        ]
    )
    return data[:start] + new + data[stop:]


@dataclass
class Outcome:
    """What became of the mutants. `failures` has the first input for each different fault."""

    accepted: int = 0
    refused: int = 0
    failed: int = 0
    failures: dict[str, bytes] = field(default_factory=dict)
    slowest: float = 0.0
    """CPU seconds."""


class _OutOfTime(BaseException):
    """No reader's `except Exception` swallows this."""


def survive(
    read: Callable[[bytes], object],
    samples: Sequence[bytes],
    count: int,
    seed: int = 0,
    *,
    seconds: float = 5,
    megabytes: int = 2048,
) -> Outcome:
    """Run `read` on `count` mutants in all of `samples`, which it must accept as they are."""
    for sample in samples:
        read(sample)
    shares = [len(range(place, count, len(samples))) for place in range(len(samples))]
    inputs = (
        mutant
        for place, (sample, share) in enumerate(zip(samples, shares, strict=True))
        for mutant in mutants(sample, share, seed * len(samples) + place)
    )
    return run(read, inputs, seconds=seconds, megabytes=megabytes)


def run(
    read: Callable[[bytes], object], inputs: Iterable[bytes], *, seconds: float = 5, megabytes: int = 2048
) -> Outcome:
    """Count as failed any warning, any error but `InputError`, and any input that breaks a cap.

    The caps are on CPU time for each input, and on memory beyond what the process holds now.
    """
    outcome = Outcome()
    with _caps(megabytes), warnings.catch_warnings():
        warnings.simplefilter("error")
        for data in inputs:
            started = time.process_time()
            try:
                signal.setitimer(signal.ITIMER_PROF, seconds)
                try:
                    read(data)
                finally:
                    signal.setitimer(signal.ITIMER_PROF, 0)
                outcome.accepted += 1
            except (Exception, _OutOfTime) as error:
                if isinstance(error, InputError) and not isinstance(error.__context__, MemoryError):
                    outcome.refused += 1
                else:
                    outcome.failed += 1
                    outcome.failures.setdefault(_describe(error), data)
            outcome.slowest = max(outcome.slowest, time.process_time() - started)
    return outcome


def through_file(path: Path, read: Callable[[Path], object]) -> Callable[[bytes], object]:
    """A reader of bytes, from one that takes a path."""

    def write_and_read(data: bytes) -> object:
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        return read(path)

    return write_and_read


def _describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    last = ([frame for frame in frames if "marginsift" in Path(frame.filename).parts] or frames)[-1]
    return f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"


@contextmanager
def _caps(megabytes: int) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _OutOfTime

    limits, status = resource.getrlimit(resource.RLIMIT_DATA), Path("/proc/self/status")
    handler = signal.signal(signal.SIGPROF, stop)
    try:
        if status.exists():  # Only Linux applies this limit to all of a process's memory.
            held = int(re.findall(r"VmData:\s*(\d+)", status.read_text())[0]) * 1024
            caps = [held + megabytes * 2**20, *(cap for cap in limits if cap != resource.RLIM_INFINITY)]
            resource.setrlimit(resource.RLIMIT_DATA, (min(caps), limits[1]))
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        signal.signal(signal.SIGPROF, handler)
