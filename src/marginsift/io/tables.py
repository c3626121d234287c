"""One reader for tables of every format, and the writing of CSV and Parquet."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from json import JSONDecodeError
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from marginsift.errors import InputError, Notify, OutputError
from marginsift.io.arff import read_arff
from marginsift.io.cells import Dialect, Table, check_size
from marginsift.io.delimited import Hints, read_delimited
from marginsift.io.formats import (
    NUMBER,
    PARQUET_SUFFIXES,
    TEXT_SUFFIXES,
    Bytes,
    binary_format,
    text_format,
    unpacked,
)
from marginsift.io.names import tidy
from marginsift.io.text import Text, as_plain_text
from marginsift.options import TABLE_OPTIONS, TableOptions

_FORMATS = {
    "text": ("text", ("delimiter", "decimal", "header", "encoding")),
    "xlsx": ("a workbook", ("sheet", "decimal", "header")),
    "parquet": ("Parquet", ()),
    "arff": ("ARFF", ("encoding",)),
    "keel": ("KEEL", ("encoding",)),
    "libsvm": ("LIBSVM data", ("first_index", "encoding")),
}
"""What a message calls each format, and the options that it has."""


def read_table(
    paths: Sequence[Path],
    options: TableOptions | None = None,
    notify: Notify | None = None,
    hints: Hints | None = None,
) -> Table:
    """Read a table, and tell `notify` what was decided."""
    path, options = paths[0], options or TableOptions()
    if len(paths) > 1:
        raise InputError(f"{path} is a table, and {paths[1]} was given too. Give one table at a time.")
    try:
        table = _read(path, options, hints or Hints())
    except UnicodeError as error:
        raise InputError(
            f"{path} mixes encodings. Give its --encoding, or save it as CSV in UTF-8."
        ) from error
    except (OSError, EOFError, JSONDecodeError, zlib.error, pa.ArrowException) as error:
        raise InputError(
            f"{path} cannot be read: {error}. Check that it is whole and of that format."
        ) from error
    if not table.cells.num_rows:
        raise InputError(f"{path} has no rows. Give a table with a row for each sample.")
    if notify is not None and table.decisions:
        notify(f"{path} was read as {_FORMATS[table.format][0]}: {'; '.join(table.decisions)}.")
    return table


def _read(path: Path, options: TableOptions, hints: Hints) -> Table:
    def settle(format: str) -> str:
        noun, own = _FORMATS[format]
        if not hints.is_second:
            options.refuse(f"{path} is {noun}", *set(TABLE_OPTIONS) - {"format", *own})
        return format

    data = b"" if path.is_dir() else unpacked(path)
    format = options.format or binary_format(path, data)
    if format == "parquet":
        settle(format)
        return _read_parquet(path, data)
    if format == "xlsx":
        from marginsift.io.workbooks import sheet_text

        settle(format)
        rows, sheet = sheet_text(path, data[:], options.sheet)
        table = read_delimited(path, Text.of(rows), options, hints, format)
        return replace(table, decisions=(sheet, *table.decisions))

    text, encoding = as_plain_text(path, data, options.encoding)
    format = settle(format or ("text" if options.delimiter else text_format(path, text.data)))
    if format == "libsvm":
        from marginsift.io.svmlight import read_svmlight

        return read_svmlight(path, text.read(), options.first_index, hints)
    if format == "text":
        table = read_delimited(path, text, options, hints)
    else:
        table = read_arff(path, text.read(), format, hints.keep_empty)
    # Excel needs the byte-order mark to take UTF-8 for what it is.
    written = "utf-8" if encoding.lower() in ("utf-8", "utf8") else "utf-8-sig"
    dialect = (table.dialect or Dialect())._replace(encoding=written)
    return replace(table, dialect=dialect, decisions=(encoding, *table.decisions))


def _read_parquet(path: Path, data: Bytes) -> Table:
    if path.is_dir():
        cells = pq.read_table(path)
        check_size(path, *cells.shape)
    else:
        file = pq.ParquetFile(pa.BufferReader(data))
        check_size(path, file.metadata.num_rows, file.metadata.num_columns)
        cells = file.read()
    stored = (cells.schema.pandas_metadata or {}).get("index_columns", [])
    unused = frozenset(index for index, name in enumerate(cells.column_names) if name in stored)
    return Table(path, [tidy(name) for name in cells.column_names], cells, unused=unused)


def check_table_name(path: Path) -> None:
    """Refuse an output whose name promises a format that is not written."""
    if path.suffix.lower() not in PARQUET_SUFFIXES + TEXT_SUFFIXES:
        raise OutputError(f"{path}: a table is written as CSV or Parquet. End its name in .csv or .parquet.")


def new_table(path: Path, columns: dict[str, np.ndarray]) -> Table:
    """A table with no cells of the user's own, to which `columns` are added."""
    return Table(path, [], pa.table({})).extended(columns)


def write_table(path: Path, table: Table) -> None:
    """Write a table as CSV or Parquet, whichever the name says."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        pq.write_table(table.cells, path)
        return
    separator, decimal, encoding, _ = table.dialect or Dialect()
    if path.suffix.lower() != table.path.suffix.lower():
        separator = {".tsv": "\t", ".csv": ";" if decimal == "," else ","}.get(path.suffix.lower(), separator)
    frame = table.cells.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    headings = table.cells.column_names
    # Cells that came as delimited text stay as they were. Any others a spreadsheet has yet to see as such.
    for index in range(len(headings) - len(table.added) if table.format == "text" else 0, len(headings)):
        headings[index] = as_text(headings[index])
        if _may_hold_formulas(table.cells.column(index)):
            frame.isetitem(index, frame.iloc[:, index].astype(object).map(as_text, na_action="ignore"))
    frame.to_csv(
        path,
        sep=separator,
        decimal=decimal,
        encoding=encoding,
        header=headings if table.has_header or table.added else False,
        index=False,
        lineterminator="\n",
    )


def as_text(label: str) -> str:
    """A label that a spreadsheet will not run as a formula."""
    is_number = re.fullmatch(NUMBER, re.sub(r"[.,'\s]", "", label))
    return f"'{label}" if re.match(r"(?s)[=+@-].", label) and not is_number else label


def _may_hold_formulas(column: pa.ChunkedArray) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if not (pa.types.is_string(kind) or pa.types.is_large_string(kind)):
        return False
    return bool(pc.any(pc.match_substring_regex(column.cast(kind), r"^[=@]|^[+-].*[^0-9.,]")).as_py())
