"""Which files are tables and of what format, and their bytes and text. No numerical library is imported."""

import gzip
import re
import zlib
from pathlib import Path

from marginsift.errors import InputError
from marginsift.io.limits import LIMITS, check_limit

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
            return _declared_format(stream.read(_HEAD).decode("utf-8-sig", "replace")) is not None
    except (OSError, EOFError, zlib.error):
        return False


def unpacked(path: Path) -> bytes:
    """The file's bytes, after undoing gzip."""
    size = path.stat().st_size
    check_unpacked(path, size)
    with path.open("rb") as stream:
        if stream.peek(2)[:2] != _GZIP:
            return stream.read()
        parts, total = [], 0
        with gzip.open(stream) as packed:
            while part := packed.read(2**20):
                parts.append(part)
                check_unpacked(path, total := total + len(part))
        return b"".join(parts)


def check_unpacked(path: Path, size: int) -> None:
    """Refuse a file that takes `size` bytes once it is unpacked, if they are too many."""
    check_limit(path, "bytes of a table", size, "Split it, or give a sample of its rows.")
    most = LIMITS["unpacked bytes for each packed byte"]
    if size > _ANY_RATIO and size > most * path.stat().st_size:
        raise InputError(
            f"{path} unpacks to more than the limit of {most} times its size. "
            "If you trust it, unpack it or save it as CSV."
        )


def binary_format(path: Path, data: bytes) -> str | None:
    """'parquet' or 'xlsx', by the first bytes. A name decides only for Parquet, since text poses as .xls."""
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return "xlsx"
    return "parquet" if data.startswith(b"PAR1\x15") or table_suffix(path) in PARQUET_SUFFIXES else None


def text_format(path: Path, text: str) -> str:
    """'arff', 'keel', 'libsvm' or 'text', by the first lines or else by the name."""
    named = _FORMATS.get(table_suffix(path), "text")
    return _declared_format(text[:_HEAD]) or (named if named in ("arff", "keel", "libsvm") else "text")


def _declared_format(head: str) -> str | None:
    for line in map(str.strip, head.splitlines()):
        if line.lower().startswith(("@relation", "@attribute")):
            return "keel" if re.search(r"(?im)^[ \t]*@(in|out)puts?\b", head) else "arff"
        if re.match(rf"{NUMBER}[ \t]+(qid:\d+[ \t]+)?\d+:{NUMBER}([ \t]+\d+:|[ \t]*(#|$))", line):
            return "libsvm"
        if line and not line.startswith(("%", "#")) and not re.fullmatch(NUMBER, line):
            break
    return None


def decoded(path: Path, data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text with plain line ends, and the name of its encoding."""
    import charset_normalizer

    if encoding is None:
        # A table is no prose, so how messy it looks ranks the encodings but rules none out.
        match = charset_normalizer.from_bytes(
            data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100
        ).best()
        text = "\0" if match is None else str(match)
        names = {"utf_16": "UTF-16", "cp1252": "Windows-1252"}
        encoding = names.get(match.encoding, "UTF-8 with BOM" if match.bom else "UTF-8") if match else ""
    else:
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise InputError(f"{path} cannot be read as {encoding}: {error}. Check --encoding.") from error
    if "\0" in text:
        raise InputError(
            f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}, or holds a NUL character. "
            "Give its --encoding, or save it as CSV in UTF-8."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text, encoding
