"""What a measurement was made with, so that two machines' results can be compared."""

import importlib.metadata
import os
import platform
from typing import Any

import llvmlite.binding
import yaml

from rtsep.config import Config


def machine() -> dict[str, Any]:
    return {
        "version": importlib.metadata.version("rtsep"),
        "processor": f"{llvmlite.binding.get_host_cpu_name()} ({platform.machine()})",
        "cores": os.cpu_count(),
        "system": platform.platform(),
        "python": platform.python_version(),
        "numba": importlib.metadata.version("numba"),
    }


def settings_of(config: Config) -> dict[str, Any]:
    """As a config file would hold them."""
    return dict(yaml.safe_load(config.to_yaml()))
