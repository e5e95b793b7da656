"""The container: a zip of one JSON document and the raw arrays that it refers to."""

import json
import math
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.files import StrPath, replacing

FORMAT = 2
_MANIFEST = "stagewise.json"
_DTYPES = {np.dtype(code).newbyteorder("<").str for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()}


class ModelFileError(ValueError):
    """A file that cannot be opened as a model."""


class NewerFormatError(ModelFileError):
    """A model file from a later release."""


class Archive(NamedTuple):
    """A JSON value, the arrays that it refers to, and the format in which it was written."""

    content: Any
    arrays: list[Array]
    version: int


def write_archive(path: StrPath, content: Any, arrays: list[Array], version: int = FORMAT) -> None:
    """Write atomically. The same model always gives the same bytes."""
    arrays = [np.asarray(array, array.dtype.newbyteorder("<"), order="C") for array in arrays]
    layout = [{"dtype": array.dtype.str, "shape": array.shape} for array in arrays]
    manifest = json.dumps({"format": version, "arrays": layout, "content": content}, allow_nan=False)
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)
        with archive.open(zipfile.ZipInfo("arrays.bin"), "w", force_zip64=True) as data:
            for array in arrays:
                data.write(array.reshape(-1).view(np.uint8).data)


def read_archive(path: StrPath) -> tuple[Any, list[Array]]:
    """Return the content and its arrays, for a file whose layout is the same in every format."""
    archive = open_archive(path)
    return archive.content, archive.arrays


def open_archive(path: StrPath) -> Archive:
    """Read a whole file. Nothing is compressed, so the arrays cannot outgrow it."""
    with zipfile.ZipFile(path) as archive:
        size = Path(path).stat().st_size
        for entry in archive.infolist():
            if entry.compress_type != zipfile.ZIP_STORED or max(entry.file_size, entry.compress_size) > size:
                raise ValueError("a part is compressed, or claims to be larger than the file")
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["format"] > FORMAT:
            raise NewerFormatError(
                f"{path} has model format {manifest['format']}, which is newer than this release reads "
                f"(format {FORMAT}). Upgrade stagewise to open it."
            )
        if type(manifest["format"]) is not int or manifest["format"] < 1:
            raise ValueError("its format number is not valid")
        data = archive.read("arrays.bin")
    arrays = []
    position = 0
    for entry in manifest["arrays"]:
        if entry["dtype"] not in _DTYPES or not all(type(n) is int and n >= 0 for n in entry["shape"]):
            raise ValueError("an array has an unknown type or shape")
        array = np.frombuffer(data, entry["dtype"], math.prod(entry["shape"]), position)
        arrays.append(array.reshape(entry["shape"]).astype(array.dtype.newbyteorder("=")))
        position += array.nbytes
    if position != len(data):
        raise ValueError("its arrays do not match their description")
    return Archive(manifest["content"], arrays, manifest["format"])
