"""Scratch folders beside the outputs. One that a killed run leaves is removed by the next run there."""

import os
import platform
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

_PREFIX = ".marginsift-"
_WEEK = 7 * 24 * 3600


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A new folder in `parent`, locked for as long as its process lives."""
    machine = f"{_PREFIX}{zlib.crc32(platform.node().encode()):08x}-"
    for folder in parent.glob(f"{_PREFIX}{'[0-9a-f]' * 8}-????????"):
        with suppress(OSError), ExitStack() as stack:
            # Another machine's locks may not be seen from here, so only age shows that its run has ended.
            is_locked = _lock(folder, stack, wait=False)
            if (
                is_locked and folder.name.startswith(machine)
            ) or time.time() - folder.stat().st_mtime > _WEEK:
                shutil.rmtree(folder)
    while True:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix=machine, dir=parent)))
            with suppress(FileNotFoundError):
                _lock(folder, stack, wait=True)
            if folder.is_dir():  # or else another run swept it away before it was locked
                yield folder
                return


def _lock(folder: Path, stack: ExitStack, wait: bool) -> bool:
    """Lock until `stack` closes. False where there are no locks, and `BlockingIOError` if it is in use."""
    if sys.platform == "win32":
        return False
    import fcntl

    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    stack.callback(os.close, handle)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True
