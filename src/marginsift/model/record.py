"""A model's record of its training, which comes from a file and may hold anything."""

import sys
from typing import Any

import numpy as np

_DEEPEST = 8


def plain(value: Any, depth: int = 0) -> Any:
    """`value` as strict JSON. Numbers that no float holds, and what is nested too deeply, become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or depth > _DEEPEST:
        return None
    if isinstance(value, dict):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, int | float):
        return value if abs(value) <= sys.float_info.max else None
    return str(value)
