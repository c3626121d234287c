"""Stated limits. Each lies above real use, and input past one is refused before the long work."""

from marginsift.errors import InputError

LIMITS = {
    "classes": 256,
    "bands or columns": 10_000,
    "rows of a table": 100_000_000,
    "cells of a table": 500_000_000,
    "cells of a sheet": 50_000_000,
    "bytes of a table": 8_000_000_000,
    "unpacked bytes for each packed byte": 250,
    "pixels": 20_000_000_000,
    "labelled pixels": 50_000_000,
    "training values (pixels times bands)": 500_000_000,
}


def check_limit(source: object, what: str, count: int, remedy: str) -> None:
    """Refuse `source` if its `count` of `what` is past the limit."""
    if count > LIMITS[what]:
        raise InputError(f"{source}: {count:,} {what} are more than the limit of {LIMITS[what]:,}. {remedy}")
