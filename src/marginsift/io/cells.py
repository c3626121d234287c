"""A table in memory: its cells as they were typed, and its columns as numbers or labels."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginsift.errors import InputError
from marginsift.io.formats import NUMBER
from marginsift.io.limits import check_limit
from marginsift.io.names import describe, tidy

MISSING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null"})
_GAPS = pa.array(sorted(MISSING | set(map(str.upper, MISSING))), pa.large_string())
_SPACERS = "' \u00a0\u202f\u2019"
_DIGITS = f"[0-9][0-9.,{_SPACERS}]*"
_UNCLEAR = rf"^(?:[+-]?{_DIGITS}[0-9](?:[eE][+-]?[0-9]+)?|\({_DIGITS}\)|{_DIGITS}-)$"
_SWAP_MARKS = bytes.maketrans(b",.", b".,")


class Dialect(NamedTuple):
    """How a text table is written."""

    separator: str = ","
    decimal: str = "."
    encoding: str = "utf-8"
    """The one to write it in."""
    thousands: bool = False
    """Whether the decimal mark is certain, so that any other mark between three digits groups them."""


@dataclass(frozen=True)
class Table:
    """A table as it was read. `names` has '' for a column without a heading."""

    path: Path
    names: list[str]
    cells: pa.Table
    lines: np.ndarray | None = None
    """Each row's line in a text file, or its row in a sheet."""
    dialect: Dialect | None = None
    has_header: bool = True
    added: tuple[str, ...] = ()
    """The columns that are not the user's own."""
    format: str = "parquet"
    label: int | None = None
    """The column that the file itself calls the class."""
    unused: frozenset[int] = frozenset()
    """The columns that the file itself calls no feature, such as the index that pandas stored."""
    decisions: tuple[str, ...] = ()
    """What was decided in reading it, as phrases."""

    def column(self, index: int) -> str:
        """A column, as a message names it."""
        return describe(self.names, index, "column")

    def row(self, row: int) -> str:
        """A row, as a message names it."""
        noun = "row" if self.lines is None or self.format == "xlsx" else "line"
        return f"{noun} {row + 1 if self.lines is None else self.lines[row]}"

    def place(self, row: int, column: int) -> str:
        """A cell and what it holds, as a message names them."""
        value = self.cells.column(column)[row].as_py()
        state = "is empty" if value in (None, "") else f"holds {value!r:.80}"
        return f"{self.row(row)}, {self.column(column)}, which {state}"

    def take(self, rows: np.ndarray) -> "Table":
        """These rows alone."""
        return replace(
            self, cells=self.cells.take(rows), lines=None if self.lines is None else self.lines[rows]
        )

    def parsed(self, columns: Sequence[int]) -> "Table":
        """The table with these columns as numbers, if it was read from text."""
        cells = self.cells
        for index in columns if self.dialect else ():
            cells = cells.set_column(index, cells.field(index).name, pa.array(self.numbers(index)))
        return replace(self, cells=cells)

    def extended(self, columns: dict[str, np.ndarray], rows: np.ndarray | None = None) -> "Table":
        """The table with more columns, which have values only for the rows where `rows` is set."""
        arrays = [pa.array(values) for values in columns.values()]
        if rows is not None:
            arrays = [array.take(pa.array(np.cumsum(rows) - 1, mask=~rows)) for array in arrays]
        headings, metadata = [*self.cells.column_names, *columns], self.cells.schema.metadata
        cells = pa.table([*self.cells.columns, *arrays], names=headings, metadata=metadata)
        return replace(self, names=[*self.names, *columns], cells=cells, added=(*self.added, *columns))

    def numbers(self, index: int) -> np.ndarray:
        """A column as floats, with NaN for a cell that is no finite number."""
        column = self.cells.column(index)
        if _is_numeric(column.type) or pa.types.is_decimal(column.type):
            values = column.cast(pa.float64(), safe=False).to_numpy()
        else:
            values = self._parse_numbers(index).to_numpy(zero_copy_only=False)
        return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values

    def labels(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """A column as labels, without stray spaces but otherwise as typed, and which rows have one."""
        column = self.cells.column(index)
        if _is_numeric(column.type):
            labels = column.fill_null(pa.scalar(0).cast(column.type)).to_numpy()
            return labels, ~np.isnan(self.numbers(index))
        coded = self._text(index).dictionary_encode()
        distinct = np.array([tidy(label) for label in coded.dictionary.to_pylist()], dtype=object)
        codes = coded.indices.to_numpy()
        return distinct[codes], (distinct != "")[codes]

    def _text(self, index: int) -> pa.Array:
        try:
            text = self.cells.column(index).cast(pa.large_string()).combine_chunks()
        except pa.ArrowException as error:
            raise InputError(
                f"{self.path}: {self.column(index)} holds neither numbers nor text. "
                f"Leave it out with --exclude {index + 1}."
            ) from error
        return text.fill_null("") if text.null_count else text

    def _parse_numbers(self, index: int) -> pa.Array:
        """Try the cheap ways first: all cells are numbers, or the others are the usual signs of a gap."""
        text, dialect = self._text(index), self.dialect or Dialect()
        if dialect.decimal == ",":
            valid, offsets, data = text.buffers()
            buffers = [valid, offsets, pa.py_buffer(bytes(data or b"").translate(_SWAP_MARKS))]
            text = pa.Array.from_buffers(text.type, len(text), buffers, offset=text.offset)
        with suppress(pa.ArrowInvalid):
            return _floats(text)
        text = pc.utf8_trim_whitespace(text)
        with suppress(pa.ArrowInvalid):
            return _floats(pc.if_else(pc.is_in(text, _GAPS), None, text))
        text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
        if dialect.thousands:
            is_grouped = pc.match_substring_regex(
                text, rf"^[+-]?[1-9]\d{{0,2}}([,{_SPACERS}]\d{{3}})+(\.\d*)?$"
            )
            text = pc.if_else(is_grouped, pc.replace_substring_regex(text, f"[,{_SPACERS}]", ""), text)
        is_number = pc.match_substring_regex(text, f"^{NUMBER}$")
        # Dropping these as stray words would drop just the large values, or just the negative ones.
        unclear = pc.and_not(pc.match_substring_regex(text, _UNCLEAR), is_number)
        if unclear.true_count:
            row = pc.index(unclear, True).as_py()
            option = "Give the mark with --decimal if thousands are separated. " * (
                self.format in ("text", "xlsx") and not dialect.thousands
            )
            raise InputError(
                f"{self.path}: the number at {self.place(row, index)}, is ambiguous. {option}"
                f"Write numbers such as -1234{dialect.decimal}5, or leave the column out with "
                f"--exclude {index + 1}."
            )
        return pc.if_else(is_number, text, None).cast(pa.float64())


def check_size(path: Path, rows: int, columns: int) -> None:
    """Refuse a table that is too large, before its cells take any memory."""
    check_limit(path, "bands or columns", columns, "Check that each sample is a row.")
    for what, count in (("rows of a table", rows), ("cells of a table", rows * columns)):
        check_limit(path, what, count, "Split it, or give a sample of its rows.")


def _floats(text: pa.Array) -> pa.Array:
    if len(text) > 4096:  # Arrow goes on to the end after a failure, and slowly.
        text[:256].cast(pa.float64())
    return text.cast(pa.float64())


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
