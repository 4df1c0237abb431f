"""Keeps compiled programs on disk. Nothing that goes wrong here is an error."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .._native import Error, Image, compiler_identity, read_image

MAX_BYTES = 1 << 30
MAX_ENTRIES = 4096
_SUFFIX = ".shoal-cache"


def _folder() -> Path | None:
    """Returns the folder, unless the cache is off or other users could put code in it."""
    chosen = os.environ.get("SHOAL_CACHE_DIR")
    if chosen == "":
        return None
    try:
        folder = Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "shoal"))
        folder = folder.expanduser()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    return folder if status.st_uid == os.geteuid() and not status.st_mode & stat.S_IWOTH else None


def find_entry(parts: Iterable[bytes]) -> Path | None:
    """Returns the file for what this build compiles from `parts`, whether it exists or not."""
    folder = _folder()
    if folder is None:
        return None
    digest = hashlib.sha256(compiler_identity().encode())
    for part in parts:
        digest.update(len(part).to_bytes(8, "little"))
        digest.update(part)
    return folder / (digest.hexdigest() + _SUFFIX)


def read(entry: Path) -> Image | None:
    try:
        image = read_image(os.fsencode(entry))
    except Error:
        return None
    with suppress(OSError):
        os.utime(entry)
    return image


def write(entry: Path, image: Image) -> None:
    with suppress(OSError):
        descriptor, name = tempfile.mkstemp(_SUFFIX, ".", entry.parent)
        temporary = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(image.serialize())
            temporary.replace(entry)
        finally:
            temporary.unlink(missing_ok=True)
        _trim(entry.parent)


def _trim(folder: Path) -> None:
    """Removes the entries that have gone unused for longest."""
    entries = []
    for entry in os.scandir(folder):
        if entry.name.endswith(_SUFFIX):
            with suppress(FileNotFoundError):
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.name))
    total = 0
    for count, (_, size, name) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > MAX_BYTES or count > MAX_ENTRIES:
            (folder / name).unlink(missing_ok=True)
