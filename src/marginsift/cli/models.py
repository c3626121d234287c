"""The commands `info` and `export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from marginsift.cli.parameters import Json, Output
from marginsift.cli.running import run

if TYPE_CHECKING:
    from marginsift.workflows import Export

ModelFile = Annotated[Path, Parameter(help="A model file of marginsift or LIBSVM.")]
RangeFile = Annotated[
    Path | None,
    Parameter(
        help="For a LIBSVM model, svm-scale's range file, or 'none'. By default, NAME.range beside it."
    ),
]


def info(model: ModelFile, /, *, range_file: RangeFile = None, json: Json = False) -> None:
    """Show a model's classes, bands, recipe and size, and how it was trained and scored."""
    run("info", model, as_json=json, show=print, range_file=range_file)


def export(
    model: ModelFile,
    /,
    *,
    output: Output,
    float32: Annotated[bool, Parameter(name="--float32")] = False,
    range_file: RangeFile = None,
    overwrite: bool = False,
    json: Json = False,
) -> None:
    """Write an SVM for LIBSVM's svm-predict or for an ONNX runtime.

    Parameters
    ----------
    output
        Its ending gives the format: .model for LIBSVM, .onnx, or .msift.
    float32
        Make an ONNX graph take its rows as float32, not float64.
    overwrite
        Replace outputs that exist.
    """
    options = {"float32": float32, "range_file": range_file, "overwrite": overwrite}
    run("export", model, output, as_json=json, show=_print_export, **options)


def _print_export(done: "Export") -> None:
    if done.labels != done.model.classes_.tolist():
        print("Label  Class")
        for label, name in zip(done.labels, done.model.legend.names, strict=True):
            print(f"{label:>5}  {name}")
        print()
    if done.commands:
        print("To predict the rows in a file named data:", *done.commands, sep="\n  ", end="\n\n")
    print("Wrote " + ", ".join(map(str, done.outputs)))
