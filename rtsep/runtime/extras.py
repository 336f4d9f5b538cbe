"""Import a package that comes with one of rtsep's extras."""

import importlib
from typing import Any

from rtsep.errors import RtsepError


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RtsepError(
            f'This needs {module.partition(".")[0]} ({error}). In rtsep\'s folder, run: pip install ".[{extra}]"'
        ) from None
