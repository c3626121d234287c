"""Text that stays in its bytes, since decoding a large table would take as long as parsing it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import charset_normalizer
import numpy as np

from marginsift.errors import InputError
from marginsift.io.formats import Bytes

_BLOCK = 2**18
_BOM = "\ufeff".encode()


@dataclass(frozen=True)
class Text:
    """The bytes of `data` from `start` on, in UTF-8 or Windows-1252, whose lines end in LF or CR LF."""

    data: Bytes
    codec: str = "utf-8"
    start: int = 0

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(text.encode(errors="replace"))

    def read(self, stop: int | None = None) -> str:
        """The text up to the byte `stop`, with LF alone."""
        text = self.data[self.start : stop].decode(self.codec)
        return text.replace("\r\n", "\n") if "\r" in text else text

    def end_of(self, lines: int, ahead: int = 0) -> int:
        """The byte after so many lines, which are counted from `ahead` bytes further on."""
        place = self.start + ahead
        for _ in range(lines):
            if not (place := self.data.find(b"\n", place) + 1):
                return len(self.data)
        return place

    def after(self, lines: int) -> "Text":
        """The text without its first lines."""
        return Text(self.data, self.codec, self.end_of(lines))

    def count_lines(self) -> int:
        codes = np.frombuffer(self.data, np.uint8)[self.start :]
        ends = sum(np.count_nonzero(codes[i : i + _BLOCK] == 10) for i in range(0, len(codes), _BLOCK))
        return int(ends) + (codes[-1:].tobytes() not in b"\n")


def as_plain_text(path: Path, data: Bytes, encoding: str | None) -> tuple[Text, str]:
    """The text in `data`, and the name of its encoding."""
    codec = encoding or _encoding(path, data)
    if encoding is None and codec != "UTF-16":
        text = Text(data, codec, len(_BOM) if codec == "UTF-8" and data[:3] == _BOM else 0)
        codec += " with BOM" * bool(text.start)
    else:
        try:
            text = Text.of(data[:].decode(codec).removeprefix("\ufeff"))
        except (ValueError, LookupError) as error:
            raise InputError(f"{path} cannot be read as {codec}: {error}. Check --encoding.") from error
    if _has_lone_returns(text.data):
        text = Text.of(text.read().replace("\r", "\n"))
    if (place := text.data.find(b"\0", 0)) >= 0:
        line = text.data[:place].count(b"\n") + 1
        raise InputError(
            f"{path} has a NUL character on line {line}. If it is text, give its --encoding or save it as "
            "CSV in UTF-8."
        )
    return text, codec


def _encoding(path: Path, data: Bytes) -> str:
    """Judged where the first bytes outside ASCII are. Any later ones are checked as they are decoded."""
    start = next((i for i in range(0, len(data), _BLOCK) if not data[i : i + _BLOCK].isascii()), None)
    if start is None:
        return "UTF-8"
    # The sample ends at a line's end, which in UTF-16 is no single byte.
    stop = None if data.find(b"\0", 0, _BLOCK) >= 0 else Text(data).end_of(1, start + _BLOCK)
    matches = charset_normalizer.from_bytes(
        data[start:stop], cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100
    )
    # A table is no prose, so how messy it looks says nothing: what is valid UTF-8 is UTF-8.
    valid = {name for match in matches for name in match.could_be_from_charset}
    for codec, name in (("utf_8", "UTF-8"), ("utf_16", "UTF-16"), ("cp1252", "Windows-1252")):
        if codec in valid:
            return name
    raise InputError(
        f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Give its --encoding, or save it as UTF-8."
    )


def _has_lone_returns(data: Bytes) -> bool:
    if data.find(b"\r", 0) < 0:
        return False
    codes = np.frombuffer(data, np.uint8)
    blocks = (codes[i : i + _BLOCK + 1] for i in range(0, len(codes), _BLOCK))
    return codes[-1] == 13 or any(((block[:-1] == 13) & (block[1:] != 10)).any() for block in blocks)
