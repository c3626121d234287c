"""Writing shapes and their attributes as a GeoPackage."""

import errno
import warnings
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS


def write_layer(
    path: Path,
    layer: str,
    kind: str,
    shapes: np.ndarray,
    columns: dict[str, np.ndarray],
    crs: CRS | None,
    *,
    append: bool = False,
) -> None:
    """Write, or add to, a layer of one `kind` of shape, such as 'Polygon'."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about a missing CRS
            pyogrio.raw.write(
                path,
                shapely.to_wkb(shapes),
                list(columns.values()),
                list(columns),
                layer=layer,
                driver="GPKG",
                geometry_type=kind,
                crs=crs.to_wkt() if crs else None,
                append=append,
                dataset_options={"VERSION": "1.2"},  # older GIS programs warn of newer versions
            )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(errno.EIO, f"GDAL failed to write the {layer}") from error
