"""Parameters that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Data = Annotated[
    list[Path],
    Parameter(help="A table (CSV, xlsx, Parquet, ARFF, KEEL or LIBSVM), or the raster files of a scene."),
]
Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Json = Annotated[bool, Parameter(help="Print the result as one JSON object.")]
FLAT = Parameter(name="*")
