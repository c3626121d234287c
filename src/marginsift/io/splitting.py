"""Lines of text as columns of cells. Arrow splits regular text, and the csv module the rest."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from marginsift.errors import InputError
from marginsift.io.cells import check_size
from marginsift.io.formats import NUMBER

SPACES, GAPS = " ", "  "
"""Separators that stand for any run of spaces and tabs, and for a run of two spaces or more."""


def squeezed(text: str, separator: str) -> tuple[str, str]:
    """The text with one character between cells, and that character."""
    if separator not in (SPACES, GAPS):
        return text, separator
    text = text.replace("\t", separator)
    while separator + " " in text:
        text = text.replace(separator + " ", separator)
    for padding in dict.fromkeys((separator, " ")):
        text = text.replace(padding + "\n", "\n").replace("\n" + padding, "\n")
    text = text.strip(" ")
    return (text, " ") if separator == SPACES else (text.replace(GAPS, "\t"), "\t")


def split_cells(
    path: Path, body: str, separator: str, width: int, skipped: int, keep_empty: bool
) -> tuple[pa.Table, np.ndarray]:
    """The cells of `body`, which follows `skipped` lines of the file, and the line of each row.

    A blank line is no row, unless there is one column. A row of empty cells is kept only with
    `keep_empty`, and not at the end.
    """
    is_aligned = separator in (SPACES, GAPS)
    body, separator = squeezed(body, separator)
    data = body.encode(errors="replace")
    ends = np.frombuffer(data, np.uint8) == ord("\n")
    count = np.count_nonzero(ends) + (not data.endswith(b"\n"))
    check_size(path, count, width)
    schema = pa.schema([(str(column), pa.large_string()) for column in range(width)])
    cells, lines = None, np.arange(count)
    with suppress(pa.ArrowInvalid):
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=max(2**20, 2**12 * width), column_names=schema.names
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=schema),
        )
    if cells is None or cells.num_rows != count:
        rows, parts, numbers = _padded(path, body, separator, width, skipped, is_aligned), [], list[int]()
        while batch := list(islice(rows, 2**20 // width)):
            parts.append(pa.table(list(zip(*(row for _, row in batch), strict=True)), schema=schema))
            numbers += [line for line, _ in batch]
        cells, lines = pa.concat_tables(parts or [schema.empty_table()]), np.array(numbers, np.int64)

    if len(empty := _empty_rows(cells)):
        kept = np.ones(len(lines), bool)
        kept[empty] = False
        if keep_empty and kept.any():
            empty = empty[empty < np.flatnonzero(kept)[-1]]
            kept[empty] = width == 1 or np.diff(np.flatnonzero(ends), prepend=-1)[lines[empty]] > 1
        cells, lines = cells.filter(kept), lines[kept]
    return cells, lines + skipped + 1


def is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Which cells hold spaces at most."""
    return pc.or_(pc.invert(pc.binary_length(column).cast(pa.bool_())), pc.utf8_is_space(column))


def _empty_rows(cells: pa.Table) -> np.ndarray:
    rows = np.flatnonzero(is_blank(cells.column(0)).to_numpy())
    for column in cells.columns[1:] if len(rows) else ():
        if len(rows):
            rows = rows[is_blank(column.take(rows)).to_numpy()]
    return rows


def _padded(
    path: Path, body: str, separator: str, width: int, skipped: int, is_aligned: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line from 0, and its `width` cells."""

    def refuse(fault: str) -> InputError:
        return InputError(f"{path}: line {skipped + line + 1} {fault}")

    unclosed = "opens a quote that it does not close. Remove the quote, or close it."
    body = body.removesuffix("\n") + "\n"
    reader, line, last = csv.reader(io.StringIO(body + "\n"), delimiter=separator), 0, body.count("\n")
    try:
        for cells in reader:
            if reader.line_num > line + 1 and (
                reader.line_num > last or any(_holds_a_row(cell, separator, width) for cell in cells)
            ):
                raise refuse(unclosed)
            if len(cells) > width and any(map(str.strip, cells[width:])):
                raise refuse(
                    f"has more than the table's {width} cells. "
                    "Put quotes around cells that hold the separator."
                )
            if is_aligned and 0 < len(cells) < width:  # Nothing shows which cell is missing.
                cells = [" ".join(cells)]
            if line < last and (width == 1 or len(cells) > 1 or "".join(cells).strip()):
                yield line, cells if len(cells) == width else (cells + [""] * width)[:width]
            line = reader.line_num
    except csv.Error as error:
        raise refuse(f"has a cell of over {csv.field_size_limit():,} characters, or {unclosed}") from error


def _holds_a_row(cell: str, separator: str, width: int) -> bool:
    """Whether a cell of several lines has swallowed a row, as happens between two stray quotes."""
    rows = (line.split(separator) for line in cell.split("\n")[1:])
    return any(
        len(row) == width and any(re.fullmatch(NUMBER, part.strip().replace(",", ".")) for part in row)
        for row in rows
    )
