"""Where compiled code is kept between runs.

Numba's own key misses an edit to a callee in another file. So each module's code goes in a folder that is named by a
hash of its source and of all that it imports from rtsep. An edit then recompiles only the modules that can see it.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import zlib
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import IndexDataCacheFile

_ROOT = Path(__file__).parents[2]
_MARK = b"crc32"
_IMPORT = re.compile(r"^from (rtsep[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _source(module: str) -> str:
    """Empty for a name that is no module of its own. Packages' __init__ files hold nothing that is compiled."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


@functools.cache
def sources_seen_by(module: str) -> frozenset[str]:
    """The module, and the modules of rtsep that it imports, directly or not."""
    imported: list[str] = []
    for parent, names in _IMPORT.findall(_source(module)):
        imported += [parent] if _source(parent) else [f"{parent}.{name}" for name in re.findall(r"\w+", names)]
    return frozenset([module]).union(*(sources_seen_by(name) for name in imported if _source(name)))


@functools.cache
def cache_folder(*modules: str) -> Path | None:
    """For code made of these modules. None if any is not rtsep's own, or if the folder cannot be written."""
    if not all(module.startswith("rtsep.") for module in modules):
        return None  # a user's code may import anything, and a cache that has met their class fails once it is gone
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for name in sorted(frozenset[str]().union(*map(sources_seen_by, modules))):
        digest.update(_source(name).encode())
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("rtsep"))
    folder = root / f"{modules[0].removeprefix('rtsep.')}-{digest.hexdigest()[:12]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def is_cached(module: str) -> bool:
    """Whether an earlier run compiled any of this module."""
    folder = cache_folder(module)
    return folder is not None and any(folder.glob("*/*.nbi"))


class CheckedCacheFile(IndexDataCacheFile):
    """Each file ends in its checksum. Numba would run damaged code, or fail on it in every later run."""

    def _dump(self, content: object) -> bytes:
        data = super()._dump(content)
        return data + _MARK + zlib.crc32(data).to_bytes(4)

    def _is_whole(self, path: str, skipped: bytes = b"") -> bool:
        with contextlib.suppress(OSError):
            data = Path(path).read_bytes()
            body = memoryview(data)[len(skipped) : -len(_MARK) - 4]
            return data.startswith(skipped) and data.endswith(_MARK + zlib.crc32(body).to_bytes(4))
        return False

    def _load_index(self) -> Any:
        return super()._load_index() if self._is_whole(self._index_path, pickle.dumps(self._version, -1)) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if self._is_whole(self._data_path(name)) else None

    def save(self, key: object, data: object) -> None:
        with contextlib.suppress(OSError):  # on a full disk, the next run compiles again
            super().save(key, data)
