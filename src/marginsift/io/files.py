"""Inputs that must exist, and outputs that appear whole or not at all."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from marginsift.errors import InputError, OutputError

PathLike = str | os.PathLike[str]

PARQUET_SUFFIXES = (".parquet", ".pq")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".data")


def split_choices(path: PathLike) -> tuple[Path, list[str]]:
    """The file, and what was chosen in it after colons, as in 'scene.mat:cube'."""
    chosen = re.fullmatch(r"(.+\.(?:mat|npy)):([^/\\.]+)", str(path), re.IGNORECASE)
    return (Path(chosen[1]), chosen[2].split(":")) if chosen else (Path(path), [])


def is_array(path: PathLike) -> bool:
    """Whether the name is that of a NumPy or MATLAB array."""
    return split_choices(path)[0].suffix.lower() in (".npy", ".mat")


def existing(path: PathLike) -> Path:
    """The path, if there is something at it."""
    if not split_choices(path)[0].exists():
        raise InputError(f"{path}: no such file. Check the name and the folder.")
    return Path(path)


def input_paths(data: PathLike | Sequence[PathLike]) -> list[Path]:
    """One path or several as a list of paths that exist."""
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if not paths:
        raise InputError("No data was given. Name a table, or the raster files of a scene.")
    return [existing(path) for path in paths]


def is_table(path: Path) -> bool:
    """Whether the name is a table's. A `.dat` file with a header beside it is an ENVI cube."""
    return path.suffix.lower() in PARQUET_SUFFIXES + TEXT_SUFFIXES and not path.with_suffix(".hdr").exists()


@contextmanager
def staging(
    outputs: Sequence[Path],
    inputs: Iterable[PathLike | None] = (),
    *,
    overwrite: bool,
    outdated: Sequence[Path] = (),
) -> Iterator[Path]:
    """Yield a scratch folder in which to write `outputs`, which share a folder, under their own names.

    If the block ends well they are moved into place, the first one last and sidecars before all.
    If the first one replaces a file, the files `outdated`, which belong to that one, are removed.
    Enter the block before the long work, so that an output that cannot be written is refused early.
    """
    sources = list(filter(Path.exists, (split_choices(source)[0] for source in inputs if source is not None)))
    for output in filter(Path.exists, outputs):
        if any(output.samefile(source) for source in sources):
            raise OutputError(f"{output} is one of the inputs. Choose another name for the output.")
        if not output.is_file():
            raise OutputError(f"{output} is not a plain file. Give a file name for the output.")
        if not overwrite:
            raise OutputError(f"{output} exists. Choose another name, or add --overwrite to replace it.")
    folder = outputs[0].parent
    if not folder.is_dir():
        raise OutputError(f"{outputs[0]}: the folder {folder} does not exist. Create it first.")
    try:
        with TemporaryDirectory(prefix=".marginsift-", dir=folder) as scratch:
            yield Path(scratch)
            for path in outdated if outputs[0].exists() else ():
                if path.is_file() and path not in outputs and not any(map(path.samefile, sources)):
                    path.unlink()
            _publish(Path(scratch), outputs)
    except OSError as error:
        raise OutputError(
            f"{outputs[0]} could not be written: {error.strerror or error}. "
            "Check the folder's permissions and free space."
        ) from error


def _publish(scratch: Path, outputs: Sequence[Path]) -> None:
    for file in scratch.iterdir():
        with file.open("rb+") as stream:
            os.fsync(stream.fileno())
    for output in reversed(outputs):
        # GDAL would lay the overviews, mask and statistics of a replaced raster over the new one.
        for suffix in (".ovr", ".msk", ".aux.xml"):
            sidecar = output.with_name(output.name + suffix)
            if (scratch / sidecar.name).exists():
                (scratch / sidecar.name).replace(sidecar)
            elif output.exists():
                sidecar.unlink(missing_ok=True)
        (scratch / output.name).replace(output)
