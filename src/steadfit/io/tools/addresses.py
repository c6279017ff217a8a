"""Finding the images and texts that a tool showed from an address, among the files beside its export."""

import base64
import binascii
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from steadfit.data.cells import name_key
from steadfit.data.images import has_image_suffix
from steadfit.io.text_files import whole_text
from steadfit.io.tools.layout import Layout, Lines, column_of
from steadfit.wording import counted, listed

LOCAL_FILES, UPLOADS = "/data/local-files/?d=", "/data/upload/"
_SERVED = re.compile(r"(?:https?://[^/]+)?(?:/data/local-files/?\?d=(.+)|/data/(upload/.+))|(upload/\d+/.+)")
_REMOTE = re.compile(r"(?:https?|s3|gs|azure-blob)://[^/]+/([^?#]+).*")
_EMBEDDED = re.compile(r"data:image/[\w.+-]+;base64,")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_OF_IMAGES = re.compile(r"\b(image|img|photo|picture)")
_DEPTH = 3  # of the folders that are searched, as in media/upload/7/


def files_below(folder: Path, depth: int = _DEPTH) -> Iterator[str]:
    """Yield the relative paths of the visible files, passing over folders that cannot be read."""
    for place, folders, names in os.walk(folder, followlinks=True):
        parts = Path(place).relative_to(folder).parts
        folders[:] = [name for name in folders if len(parts) < depth and not name.startswith((".", "__"))]
        yield from ("/".join([*parts, name]) for name in names if not name.startswith("."))


def with_local_files(frame: pd.DataFrame, layout: Layout, path: Path, encoding: str | None, reads_texts: bool) -> Lines:
    """Replace an image's address by its path from the export's folder, and a text file's by the text."""
    folder, lost_files = path if path.is_dir() else path.parent, {}

    @cache
    def by_name() -> dict[str, list[str]]:
        # A target storage holds nothing but annotations, so the files lie beside it.
        root, prefix = (folder.resolve().parent, "../") if path.is_dir() else (folder, "")
        found = defaultdict(list)
        for name in files_below(root):
            own = _as_uploaded(name.rpartition("/")[2])
            for key in (own, own.rpartition(".")[0]) if has_image_suffix(own) else (own,):
                found[key].append(prefix + name)
        return found

    for name in layout.inputs:
        cells = frame[name].tolist()
        strings = {cell for cell in cells if isinstance(cell, str)}
        new: dict[str, Any] = {cell: _decoded(cell) for cell in strings if _EMBEDDED.match(cell)}
        places = {cell: place for cell in strings if (place := _place(cell, bool(_OF_IMAGES.search(name_key(name)))))}
        if not new and 2 * len(places) <= len(strings):  # an address among texts is one more text
            continue
        found = {place: place for place in places.values() if _is_at(folder, place)}
        if missing := set(places.values()) - found.keys():
            found |= _matches(missing, by_name(), {place.rpartition("/")[0] for place in found})
        lost = sorted(set(places.values()) - found.keys())
        texts = [place for place in places.values() if place.lower().endswith(".txt") and reads_texts]
        if lost and (texts or not found):
            message = (
                f"{path} names {counted(len(lost), 'file')} in its column {name!r} that steadfit cannot find "
                f"({listed(lost, 3)}); it downloads nothing, so put them in {folder} or a folder there."
            )
            lost_files[name] = message, bool(texts)
        for cell, place in places.items():
            if place in found:
                is_text = reads_texts and place.lower().endswith(".txt")
                new[cell] = whole_text(folder / found[place], encoding) if is_text else found[place]
            elif found or _SERVED.fullmatch(cell):  # to be reported as missing
                new[cell] = place.rpartition("/")[2] if cell.startswith(UPLOADS) and not reads_texts else place
        frame = frame.assign(**{name: column_of(new.get(cell, cell) if type(cell) is str else cell for cell in cells)})
    return frame, replace(layout, lost_files=lost_files)


def _place(address: str, is_image: bool) -> str | None:
    """Return the path within an address that names a file. That of an image need not have a suffix."""
    if served := _SERVED.fullmatch(address):
        return unquote(next(filter(None, served.groups()))).replace("\\", "/")
    place = unquote(remote[1]) if (remote := _REMOTE.fullmatch(address)) else ""
    return place if is_image or has_image_suffix(place) or place.lower().endswith(".txt") else None


def _is_at(folder: Path, place: str) -> bool:
    """A text is only read from below the folder, so that an export cannot bring any other file into a report."""
    is_outside = place.startswith("/") or ".." in place.split("/")
    return not (is_outside and place.lower().endswith(".txt")) and os.path.isfile(folder / place)  # noqa: PTH113


def _matches(places: Iterable[str], by_name: dict[str, list[str]], settled: set[str]) -> dict[str, str]:
    """Return each place's file: the one with its name and most of its folders, unless that leaves any doubt.

    The `settled` folders are there under their own path, so their missing files are not looked for elsewhere.
    """
    best: dict[str, tuple[int, str]] = {}
    for place in places:
        *folders, name = place.split("/")
        own = _UPLOAD_PREFIX.sub("", name) if "upload" in folders else name
        files = by_name.get(_as_uploaded(name)) or by_name.get(_as_uploaded(own), [])
        shared = Counter({file: _shared_folders(file, place) for file in files})
        ranked = shared.most_common(2)
        if ranked and "/".join(folders) not in settled and (len(ranked) == 1 or ranked[0][1] > ranked[1][1]):
            best[place] = ranked[0][::-1]
    # Where test/ is there and lacks 1.jpg, train/1.jpg is another picture.
    usual: dict[str, int] = defaultdict(int)
    for place, (count, _) in best.items():
        usual[place.rpartition("/")[0]] = max(count, usual[place.rpartition("/")[0]])
    files_of = {place: file for place, (count, file) in best.items() if count == usual[place.rpartition("/")[0]]}
    claims = Counter(files_of.values())
    return {place: file for place, file in files_of.items() if claims[file] == 1}


def _shared_folders(file: str, place: str) -> int:
    """Return the number of folders above a file's name that two paths have in common."""
    pairs = zip(file.split("/")[-2::-1], place.split("/")[-2::-1], strict=False)
    return sum(takewhile(bool, (ours == theirs for ours, theirs in pairs)))


def _as_uploaded(name: str) -> str:
    """Label Studio replaces the spaces in an upload's name, and drops brackets and the like."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _decoded(address: str) -> bytes:
    try:
        return base64.b64decode(address.partition(",")[2])
    except (binascii.Error, ValueError):
        return b""  # and so an unreadable image
