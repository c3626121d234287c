"""Which files are tables and of what format, and their bytes and text. No numerical library is imported."""

import gzip
import mmap
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from marginsift.errors import InputError
from marginsift.io.limits import LIMITS, check_limit

Bytes = bytes | mmap.mmap

NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
PARQUET_SUFFIXES = (".parquet", ".pq")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".data")
_FORMATS = {
    **dict.fromkeys(TEXT_SUFFIXES, "text"),
    **dict.fromkeys(PARQUET_SUFFIXES, "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "xlsx"),
    **dict.fromkeys((".libsvm", ".svmlight", ".svm"), "libsvm"),
    ".arff": "arff",
    ".keel": "keel",
}
_GZIP = b"\x1f\x8b"
_HEAD = 2**16
_ANY_RATIO = 2**26
"""So few bytes may be packed as tightly as they like."""


def table_suffix(path: Path) -> str:
    """The suffix in lower case, looking past `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def looks_like_table(path: Path) -> bool:
    """Whether the name is a table's, or the first lines are LIBSVM's or ARFF's, whose files have any name."""
    if table_suffix(path) in _FORMATS or (path.suffix.lower() == ".gz" and not table_suffix(path)):
        return True
    if not path.is_file():
        return False
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
            return _declared_format(stream.read(_HEAD)) is not None
    except (OSError, EOFError, zlib.error):
        return False


def is_gzipped(path: Path) -> bool:
    """Whether the file begins as gzip does."""
    with path.open("rb") as stream:
        return stream.read(2) == _GZIP


def unpacked(path: Path, piece_bytes: int | None = None) -> Iterator[Bytes]:
    """The file's bytes after undoing gzip, in one piece or in pieces of `piece_bytes`."""
    size = path.stat().st_size
    if not piece_bytes:
        check_unpacked(path, size)
        if is_gzipped(path):
            parts, total = [], 0
            for part in unpacked(path, 2**20):
                parts.append(part)
                check_unpacked(path, total := total + len(part))
            yield b"".join(parts)
        else:
            with path.open("rb") as file:
                yield mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size > 2**24 else file.read()
        return
    with (gzip.open if is_gzipped(path) else open)(path, "rb") as stream:
        yield stream.read(piece_bytes)
        while piece := stream.read(piece_bytes):
            _check_ratio(path, stream.tell())
            yield piece


def check_unpacked(path: Path, size: int) -> None:
    """Refuse a file of which `size` bytes are to be held once it is unpacked, if they are too many."""
    check_limit(path, "bytes of a table", size, "Split it, or give a sample of its rows.")
    _check_ratio(path, size)


def _check_ratio(path: Path, size: int) -> None:
    most = LIMITS["unpacked bytes for each packed byte"]
    if size > _ANY_RATIO and size > most * path.stat().st_size:
        raise InputError(
            f"{path} unpacks to more than the limit of {most} times its size. "
            "If you trust it, unpack it or save it as CSV."
        )


def binary_format(path: Path, data: Bytes) -> str | None:
    """'parquet' or 'xlsx', by the first bytes. A name decides only for Parquet, since text poses as .xls."""
    if data[:4].startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return "xlsx"
    return "parquet" if data[:5] == b"PAR1\x15" or table_suffix(path) in PARQUET_SUFFIXES else None


def text_format(path: Path, data: Bytes) -> str:
    """'arff', 'keel', 'libsvm' or 'text', by the first lines or else by the name."""
    named = _FORMATS.get(table_suffix(path), "text")
    return _declared_format(data[:_HEAD]) or (named if named in ("arff", "keel", "libsvm") else "text")


def _declared_format(data: bytes) -> str | None:
    head = data.decode("utf-8-sig", "replace")
    for line in map(str.strip, head.splitlines()):
        if line.lower().startswith(("@relation", "@attribute")):
            return "keel" if re.search(r"(?im)^[ \t]*@(in|out)puts?\b", head) else "arff"
        if re.match(rf"{NUMBER}[ \t]+(qid:\d+[ \t]+)?\d+:{NUMBER}([ \t]+\d+:|[ \t]*(#|$))", line):
            return "libsvm"
        if line and not line.startswith(("%", "#")) and not re.fullmatch(NUMBER, line):
            break
    return None
