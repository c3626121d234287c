"""One table, written in each format."""

import gzip
from pathlib import Path

import openpyxl
import pandas as pd

HEADER = ("red", "green", "nir", "cover")


def write_workbook(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(path)
    return Path(path)


def write_as(path, rows, header=HEADER):
    """Write rows of text cells, whose last is a label, in the format that the name says."""
    path = Path(path)
    kind = Path(path.name.removesuffix(".gz")).suffix
    typed = [[*map(float, row[:-1]), row[-1]] for row in rows]
    lines = [",".join(row) for row in rows]
    classes = "{" + ",".join(sorted({row[-1] for row in rows})) + "}"
    declared = ["@relation r", *(f"@attribute {name} real" for name in header[:-1])]
    declared.append(f"@attribute {header[-1]} {classes}")
    if kind == ".xlsx":
        write_workbook(path, notes=[["Made in", 2024]], data=[["Survey"], [], header, *typed])
    elif kind == ".parquet":
        pd.DataFrame(typed, columns=header).to_parquet(path)
    else:
        texts = {
            ".csv": [
                "Relevé",
                *(line.replace(",", ";").replace(".", ",") for line in [",".join(header), *lines]),
            ],
            ".arff": [*declared, "@data", *lines],
            ".dat": [
                *declared,
                f"@inputs {', '.join(header[:-1])}",
                f"@outputs {header[-1]}",
                "@data",
                *lines,
            ],
            ".t": [
                " ".join([row[-1], *(f"{i}:{x}" for i, x in enumerate(row[:-1], 1) if x)]) for row in typed
            ],
        }
        path.write_bytes("\r\n".join(texts[kind]).encode("cp1252"))
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(path.read_bytes()))
    return path
