"""Finished pieces of a long study, kept on disk so that an interrupted run can resume."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np


def fingerprint(*arrays: np.ndarray, **settings: Any) -> str:
    """A short name for exactly these numeric arrays and settings."""
    layout = [(array.shape, array.dtype.str) for array in arrays]
    digest = hashlib.sha256(json.dumps([layout, settings], sort_keys=True, default=str).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:20]


class Journal:
    """Results by name, with one line of JSON for each in the file `path`, if one is given.

    Put the `fingerprint` of everything that the results depend on in the file's name.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._results: dict[str, dict[str, Any]] = {}
        for line in path.read_bytes().splitlines() if path and path.exists() else ():
            with suppress(ValueError, TypeError):  # a line that was cut short is worked out again
                name, result = json.loads(line)
                self._results[name] = dict(result)

    def __len__(self) -> int:
        return len(self._results)

    def __contains__(self, name: str) -> bool:
        return name in self._results

    def recall(self, name: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """The result of this name. If there is none yet, `work` gives it."""
        if name not in self._results:
            self._results[name] = work()
            if self._path:
                with self._path.open("a", encoding="utf-8") as file:
                    # The line break comes first, to close any line that was cut short.
                    file.write("\n" + json.dumps([name, self._results[name]]))
        return self._results[name]
