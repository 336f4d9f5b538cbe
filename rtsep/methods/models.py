"""Model files: named arrays in an .npz, with a kind and a format version. Nothing is ever unpickled."""

import contextlib
import functools
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rtsep.arrays.geometry import ONE_MICROPHONE, MicArray
from rtsep.errors import InputError
from rtsep.parsing.storage import note_input, replacing

if TYPE_CHECKING:
    from rtsep.config import Config

FORMAT_VERSION = 2
INPUTS_SINCE_FORMAT_1 = {"learned": 7, "learned-mono": 2}  # that the networks have gained, after all the others
SHIPPED = Path(__file__).parents[1] / "models"
LARGEST_BYTES = 64 << 20
_DAMAGE = KeyError, IndexError, TypeError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error

Arrays = Mapping[str, NDArray[np.float32]]
Shapes = Callable[[Arrays], Mapping[str, tuple[int, ...]]]  # that a model must have, given its own free sizes


def save_model(path: Path, kind: str, arrays: Arrays) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, kind=kind, format_version=FORMAT_VERSION, **arrays)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a usable rtsep model: {cause}. `rtsep train` makes one.") from None
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from None


def kind_of(path: Path) -> str:
    note_input(path)
    with _reading(path):
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > LARGEST_BYTES:
                raise ValueError(f"it holds over {LARGEST_BYTES >> 20} MB")
        with np.load(path, allow_pickle=False) as file:
            kind, version = str(file["kind"]), int(file["format_version"])
        if not 1 <= version <= FORMAT_VERSION:
            raise ValueError(f"it has format {version}, and this rtsep reads {FORMAT_VERSION}; upgrade rtsep")
    return kind


def read_model(path: Path, kind: str, shapes: Shapes) -> Arrays:
    """Kernels check no bounds, so every shape is checked here."""
    if (found := kind_of(path)) != kind:
        raise InputError(f"{path} is a {found} model, but a {kind} model is needed.")
    with _reading(path), np.load(path, allow_pickle=False) as file:
        arrays = {name: file[name].astype(np.float32) for name in file if name not in ("kind", "format_version")}
        if file["format_version"] == 1 and kind in INPUTS_SINCE_FORMAT_1:  # with no weights, they change nothing
            arrays["describe"] = np.pad(arrays["describe"], ((0, INPUTS_SINCE_FORMAT_1[kind]), (0, 0)))
        for name, shape in shapes(arrays).items():
            if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"{name!r} should be finite numbers of shape {shape}")
    return arrays


@functools.cache
def shipped_model(name: str) -> Arrays:
    path = SHIPPED / f"{name}.npz"
    return read_model(path, kind_of(path), lambda arrays: {})


def shipped_name(kind: str, array: MicArray) -> str:
    """A model is named for its kind, except that hearing aids have a `learned` one of their own."""
    return "learned-worn" if kind == "learned" and array.at_both_ears else kind


def own_models(config: Config) -> dict[str, Path]:
    """The files that the settings name, by their kind."""
    return {kind_of(Path(path)): Path(path) for path in (config.model, config.gmm) if path is not None}


def model_for(config: Config, kind: str, shapes: Shapes, array: MicArray = ONE_MICROPHONE) -> Arrays:
    path = own_models(config).get(kind)
    return read_model(path, kind, shapes) if path else shipped_model(shipped_name(kind, array))
