"""Hear everyone who speaks, or one chosen talker, live, over the noise and the other voices."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtsep.config import Config
    from rtsep.dsp.method_frame import MethodFrame, split_complex
    from rtsep.dsp.parameter import Parameter
    from rtsep.dsp.stage_driver import Frame
    from rtsep.errors import DeviceError, InputError, PlugInError, RtsepError
    from rtsep.files.all_talkers import separate_all
    from rtsep.files.census import Person, locate
    from rtsep.live.live import Live
    from rtsep.methods.setup import Setup
    from rtsep.processor import Processor, separate
    from rtsep.runtime.jit import kernel

__all__ = [
    "Config",
    "DeviceError",
    "Frame",
    "InputError",
    "Live",
    "MethodFrame",
    "Parameter",
    "Person",
    "PlugInError",
    "Processor",
    "RtsepError",
    "Setup",
    "kernel",
    "locate",
    "separate",
    "separate_all",
    "split_complex",
]

# Names load on first use, so that `rtsep --help` never waits for Numba.
_HOMES = {
    "Config": "config",
    "Frame": "dsp.stage_driver",
    "Live": "live.live",
    "MethodFrame": "dsp.method_frame",
    "Parameter": "dsp.parameter",
    "Person": "files.census",
    "Processor": "processor",
    "Setup": "methods.setup",
    "kernel": "runtime.jit",
    "locate": "files.census",
    "separate": "processor",
    "separate_all": "files.all_talkers",
    "split_complex": "dsp.method_frame",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'rtsep' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rtsep.{_HOMES.get(name, 'errors')}"), name)


def __dir__() -> list[str]:
    return __all__
