"""What users call things: bands and columns in options, and classes in labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from marginsift.errors import InputError, listing
from marginsift.io.limits import check_limit

_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,14}")


def describe(names: Sequence[str], index: int, noun: str = "band") -> str:
    """'band 3', or 'band 3 (red)' if it has a name."""
    return f"{noun} {index + 1}" + (f" ({names[index]})" if names[index] else "")


def find(source: object, names: Sequence[str], wanted: str, noun: str) -> int:
    """The position of the band or column that has this name, or else this number counted from 1."""
    folded = [name.casefold() for name in names]
    if wanted in names:
        return names.index(wanted)
    if folded.count(wanted.casefold()) == 1:
        return folded.index(wanted.casefold())
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    choices = f"one of {listing(filter(None, names), 30)}, or " if any(names) else ""
    raise InputError(f"{source} has no {noun} {wanted!r}. Give {choices}a number from 1 to {len(names)}.")


def find_all(source: object, names: Sequence[str], wanted: Sequence[str], noun: str) -> set[int]:
    """As `find`, for items that may also be lists and ranges, such as '1,104-108'."""
    found: set[int] = set()
    for item in [wanted] if isinstance(wanted, str) else map(str, wanted):
        for part in [item] if item in names else map(str.strip, item.split(",")):
            ends = part.split("-") if re.fullmatch(r"\d+-\d+", part) and part not in names else [part]
            positions = [find(source, names, end, noun) for end in ends]
            found.update(range(min(positions), max(positions) + 1))
    return found


def as_list(names: Sequence[str], positions: Sequence[int]) -> str:
    """Text that `find_all` reads as these positions: their numbers, unless one is another's name.

    A lone number is written as a range, since `--bands` would take it for a count.
    """
    words = [(names[place] if str(place + 1) in names else "") or str(place + 1) for place in positions]
    return f"{words[0]}-{words[0]}" if len(words) == 1 and words[0].isdecimal() else ",".join(words)


def tidy(text: str) -> str:
    """Text without stray spaces, and with one encoding of each accent."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def unify_spellings(labels: Sequence[str]) -> list[str]:
    """Give labels that differ only in case or spaces their commonest spelling."""
    spelling: dict[str, str] = {}
    for label, _ in Counter(map(tidy, labels)).most_common():
        spelling.setdefault(label.casefold(), label)
    return [spelling[tidy(label).casefold()] for label in labels]


def encode_classes(source: object, labels: np.ndarray, n_samples: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each label's position among them.

    Text becomes integers if nothing is lost by it: '7' does, but not '07' or '7.0'. Given
    `n_samples`, classes so many that most have a single sample are refused too.
    """
    classes, codes = np.unique(labels, return_inverse=True)
    remedy = "If these are measurements or ids and not classes, choose other labels or another --field."
    check_limit(source, "classes", len(classes), remedy)
    if len(classes) > max(20, n_samples / 2) and n_samples:
        raise InputError(f"{source}: {n_samples:,} labels have {len(classes):,} different values. {remedy}")
    if classes.dtype.kind in "OU" and all(_PLAIN_INTEGER.fullmatch(str(name)) for name in classes):
        classes, order = np.unique([int(name) for name in classes], return_inverse=True)
        return classes, order[codes]
    return (classes.astype(str) if classes.dtype.kind == "O" else classes), codes


def as_classes(names: Sequence[str]) -> np.ndarray:
    """Names as integers if nothing is lost by it, and else as text."""
    return np.array([*map(int, names)] if all(map(_PLAIN_INTEGER.fullmatch, names)) else names)


def whole_numbers(source: object, ids: np.ndarray) -> np.ndarray:
    """Class ids as integers, however they were stored."""
    odd = ids[(ids != np.round(ids)) | (np.abs(ids) > 2**53)]
    if len(odd):
        raise InputError(
            f"{source}: the class {odd[0]:g} is not a whole number of usable size. "
            "Classes must be integer ids or text, not measurements."
        )
    return ids.astype(np.int64)
