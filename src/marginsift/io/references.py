"""Files that refer to other files, as a VRT does. None may lead to a network unasked."""

import html
import os
import re
from pathlib import Path

from marginsift.errors import InputError

_ALLOW_NETWORK = "MARGINSIFT_ALLOW_NETWORK"
_VIRTUAL = re.compile(rb"<(VRTDataset|OGRVRTDataSource)", re.IGNORECASE)
_SERVICE = re.compile(rb"<(GDAL_WMS|GDAL_WMTS|WCS_GDAL|OGRWFSDataSource)", re.IGNORECASE)
_SOURCE = re.compile(r"<(?:SourceFilename|SourceDataset|SrcDataSource)\b([^<>]*)>([^<]*)", re.IGNORECASE)
_REMOTE = re.compile(
    r"\b(https?|ftps?)://|/vsi(curl|s3|gs|az|adls|oss|swift|hdfs|webhdfs)\w*[/?]"
    r"|^(PG|MYSQL|MSSQL|ODBC|OCI|WMS|WMTS|WCS|WFS|OAPIF|EEDAI?|DAAS|PLMOSAIC):",
    re.IGNORECASE,
)


def offline_settings() -> dict[str, str]:
    """GDAL options that stop requests which `referred_files` cannot foresee, such as for a linked CRS."""
    if os.environ.get(_ALLOW_NETWORK) == "1":
        return {}
    # GDAL has no switch for this, but a proxy without an address fails before any connection is made.
    proxies = dict.fromkeys(("GDAL_HTTP_PROXY", "GDAL_HTTPS_PROXY"), "offline://")
    return proxies | {"CPL_VSIL_CURL_ALLOWED_FILENAME": "none"}


def referred_files(path: Path) -> list[Path]:
    """The files that a VRT draws on, however deep. Refuses one that draws on a server."""
    found, waiting = {path.resolve(): path}, [path]
    while waiting:
        file = waiting.pop()
        for source in _sources(file, path):
            if source.resolve() not in found:
                found[source.resolve()] = source
                waiting.append(source)
    return list(found.values())[1:]


def _sources(file: Path, given: Path) -> list[Path]:
    if not os.path.isfile(file):  # noqa: PTH113 (which, unlike Path's, takes any name)
        return []
    try:
        with file.open("rb") as stream:
            start = stream.read(1024).partition(b"\0")[0]
        text = file.read_bytes().decode(errors="replace") if _VIRTUAL.search(start) else ""
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}. Check its permissions.") from error
    if _SERVICE.search(start):
        _refuse_network(given, "a web service")
    sources = []
    for attributes, escaped in _SOURCE.findall(text):
        name = html.unescape(escaped).strip()
        if _REMOTE.search(name):
            _refuse_network(given, name.partition("://")[0] if "@" in name else name.partition("?")[0])
            continue
        is_relative = re.search(r"relativeToVRT\s*=\s*.(1|true|yes)", attributes, re.IGNORECASE)
        folder = file.resolve().parent if is_relative else Path()
        # The file may be wrapped, as in NETCDF:"a.nc":red or /vsizip/a.zip/b.tif.
        bare = Path(re.sub(r'^(/vsi\w+/|vrt://)+|^\w\w+:"?|(":|\?).*', "", name))
        places = (folder / place for place in (Path(name), bare, *bare.parents))
        sources += list(filter(os.path.isfile, places))[:1]
    return sources


def _refuse_network(path: Path, address: str) -> None:
    if offline_settings():
        raise InputError(
            f"{path} takes its data from a network ({address}). Copy the data to this machine, as with "
            f"gdal_translate or ogr2ogr, or set {_ALLOW_NETWORK}=1 to allow it."
        )
