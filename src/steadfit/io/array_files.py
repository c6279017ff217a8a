"""Reading .npz archives and folders of IDX files."""

import gzip
import math
import re
import struct
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from steadfit.data import limits
from steadfit.errors import InputError
from steadfit.wording import listed

_MAP_FROM_BYTES = 64 * 2**20
_IDX_NAME = re.compile(r"(?:.*-)?(train|t10k|test)-(images|labels)[-.]idx\d-\w+(?:\.gz)?")
_IDX_TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_npz(path: Path, split: str, *, labelled: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the arrays x and y, or x_train and y_train as Keras names them."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy").lower(): member for member in archive.infolist()}
            x, y = (members.get(name) or members.get(f"{name}_{split}") for name in "xy")
            if x is None or (y is None and labelled):
                raise InputError(
                    f"{path} has no array named {'y' if x else 'x'}, only {listed(members) or 'nothing'}; "
                    "save it with numpy.savez(path, x=inputs, y=labels)."
                )
            return _read_member(path, archive, x), _read_member(path, archive, y) if y else None
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, TokenError) as error:
        raise InputError(f"{path} is damaged or is not an .npz archive; save it again with numpy.savez.") from error


def _read_member(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as file:
        major, _ = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        if dtype.hasobject:
            raise InputError(
                f"{path} holds pickled objects in {member.filename.removesuffix('.npy')}, which are never loaded; "
                "save numbers or plain strings, such as y.astype(str)."
            )
        size = math.prod(shape) * dtype.itemsize
        if size > member.file_size:
            raise EOFError
        if member.compress_type == zipfile.ZIP_STORED and size >= _MAP_FROM_BYTES:
            start = _data_offset(path, member) + file.tell()
            return np.memmap(path, dtype, "r", start, shape, "F" if fortran_order else "C")
        _check_size(path, size)
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _check_size(path: Path, size: int) -> None:
    remedy = "save it uncompressed with numpy.savez, so that it can be read from the disk as needed"
    limits.check_size(path, size, limits.MAX_ARRAY_BYTES, remedy)
    limits.check_growth(path, size, limits.FREE_BINARY_BYTES, remedy)


def _data_offset(path: Path, member: zipfile.ZipInfo) -> int:
    """Return where a member's bytes start: after its local header, and the two fields whose lengths that gives."""
    header = struct.Struct("<26xHH")
    with path.open("rb") as file:
        file.seek(member.header_offset)
        return member.header_offset + header.size + sum(header.unpack(file.read(header.size)))


def idx_files(folder: Path) -> dict[tuple[str, str], Path]:
    """Return a folder's IDX files by split and content, such as ("train", "images")."""
    matches = ((_IDX_NAME.fullmatch(file.name), file) for file in sorted(folder.iterdir(), reverse=True))
    return {(match[1].replace("t10k", "test"), match[2]): file for match, file in matches if match and file.is_file()}


def read_idx(folder: Path, split: str, *, labelled: bool) -> tuple[np.ndarray, np.ndarray | None]:
    files = idx_files(folder)
    images, labels = files.get((split, "images")), files.get((split, "labels"))
    if images is None or (labels is None and labelled):
        missing = f"{split.replace('test', 't10k')}-{'labels-idx1' if images else 'images-idx3'}-ubyte"
        raise InputError(f"{folder} has no {missing} file; add it, with or without .gz.")
    return _read_idx_file(images), _read_idx_file(labels) if labels else None


def _read_idx_file(path: Path) -> np.ndarray:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            type_code, dimensions = struct.unpack(">2xBB", file.read(4))
            dtype = np.dtype(_IDX_TYPES[type_code])
            shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
            size = math.prod(shape) * dtype.itemsize
            _check_size(path, size)
            return np.frombuffer(file.read(size), dtype).reshape(shape).astype(dtype.newbyteorder("="))
    except InputError:
        raise
    except (gzip.BadGzipFile, zlib.error, struct.error, KeyError, ValueError, EOFError) as error:
        raise InputError(f"{path} is truncated or is not an IDX file; fetch it again.") from error
