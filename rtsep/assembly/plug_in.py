"""One method or stage, rtsep's own or a user's: finding it, making it, and binding it for the pipeline to call."""

import contextlib
import copy
import functools
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba

from rtsep.dsp.controls import AFTER_RENDER, BEFORE_LIMITER, ESTIMATE, Hook
from rtsep.dsp.faults import NOT_FINITE, Fault
from rtsep.dsp.method_driver import MethodDriver, drive_method, with_complex_fields
from rtsep.dsp.parameter import Parameter
from rtsep.dsp.pipeline import Pipeline
from rtsep.dsp.stage_driver import StageDriver, drive_process, drive_process_output, make_stage_frame
from rtsep.errors import PlugInError, RtsepError
from rtsep.methods.setup import Setup
from rtsep.parsing.storage import note_input
from rtsep.runtime.calls import Call, compiled_call, is_kernel, python_call
from rtsep.runtime.jit import COMPILING, is_own, zeros

PACKAGE = Path(__file__).parents[1]


def _told(error: BaseException) -> str:
    """An exception in a line, with the place in the user's own file where it arose."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).is_file()]
    libraries = (PACKAGE, Path(numba.__file__).parents[1], Path(traceback.__file__).parent)
    own = [frame for frame in frames if not any(map(Path(frame.filename).is_relative_to, libraries))]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def _imported(name: str) -> Any:
    """`name` is module:factory, for a module that is installed or in this folder, or file.py:factory."""
    module, _, factory = name.rpartition(":")
    file = Path(module) if module.endswith(".py") else None
    folder = str((file.parent if file else Path()).resolve())
    note_input(file or Path(f"{module}.py"))
    if not name.startswith("rtsep.") and folder not in sys.path:
        sys.path.append(folder)
    return pkgutil.resolve_name(f"{file.stem}:{factory}" if file else name)


def parameters_of(state: object) -> dict[str, Parameter]:
    if isinstance(state, tuple):
        members = dict(zip(getattr(state, "_fields", ()), state, strict=False))
    else:
        for kind in type(state).__mro__:  # one that a class holds would be shared by all its instances
            for name, value in vars(kind).items():
                if isinstance(value, Parameter) and getattr(state, name) is value:
                    object.__setattr__(state, name, copy.copy(value))
        members = getattr(state, "__dict__", {})
    return {name: value for name, value in members.items() if isinstance(value, Parameter)}


class PlugIn:
    def __init__(self, title: str, number: int, fault: Fault) -> None:
        self.title, self._number, self._fault = title, number, fault
        self.state: Any = None  # what its factory made
        self.hooks: list[Hook] = []
        self.parameters: dict[str, Parameter] = {}
        self.is_python = False  # it needs the interpreter, and so must stay off the audio thread
        self._calls: list[Call] = []  # keeps them alive
        self._errors: list[BaseException] = []

    @contextlib.contextmanager
    def _failing(self, what: str, advice: str = "") -> Iterator[None]:
        try:
            yield
        except RtsepError:
            raise
        except Exception as error:
            raise PlugInError(f"{self.title} {what}: {_told(error)}.{advice}") from error

    def _make(self, given: Any, functions: tuple[str, ...], *arguments: object) -> None:
        """`given` is the plug-in itself, a factory that takes `arguments`, or the name of either."""
        if isinstance(given, str):
            with self._failing("cannot be loaded", " Give module:function, for a module.py in this folder."):
                given = _imported(given)
        if isinstance(given, type) or not any(hasattr(given, name) for name in functions):
            with self._failing("cannot be made"):
                given = given(*arguments) if callable(given) else given
        if not any(hasattr(given, name) for name in functions):
            raise PlugInError(f"{self.title} gives a {type(given).__name__}, which has no {' or '.join(functions)}.")
        self.state, self.parameters = given, parameters_of(given)

    def _bind(self, name: str, argument: object, returns_nothing: bool = False) -> Call:
        """The call of the state's function `name`."""
        function = getattr(type(self.state), name, None)
        if is_kernel(function) and COMPILING:
            advice = (
                " It must be a NamedTuple of numbers, arrays and Parameters, and must not allocate; "
                "without @rtsep.kernel it may use any Python."
            )
            with self._failing("does not compile", advice):
                self._calls.append(compiled_call(function, self.state, argument))
        else:
            self.is_python = True
            run = functools.partial(getattr(self.state, name), argument)
            self._calls.append(
                python_call(functools.partial(_check_result, run) if returns_nothing else run, self._errors.append)
            )
        return self._calls[-1]

    def load_method(self, given: Any, setup: Setup, pipeline: Pipeline) -> None:
        self._make(given, ("estimate",), setup)
        estimate, frame = self.state.estimate, pipeline.frame
        converts = not getattr(estimate, "splits_complex", False)
        if not converts and is_own(estimate):  # the tests vouch for it, so it needs no driver to check it
            self.hooks = [(ESTIMATE, compiled_call(type(self.state).estimate, self.state, frame))]
            return
        given_frame = with_complex_fields(frame) if converts else frame
        call = self._bind("estimate", given_frame, returns_nothing=True)
        driver = MethodDriver(
            function=call.function,
            state=call.state,
            plug_in=self._number,
            fault=self._fault,
            converts=converts,
            given=given_frame,
        )
        self.hooks = [(ESTIMATE, compiled_call(drive_method, driver, frame))]

    def load_stage(self, given: Any, setup: Setup, pipeline: Pipeline) -> None:
        timing, outputs = setup.layout.timing, setup.outputs
        self._make(given, ("process", "process_output"), timing.rate_hz, timing.size // 2, timing.hop)
        frame = make_stage_frame(timing.all_frequency_hz, pipeline.analysis.spectra[: setup.mics], outputs)
        for name, argument, point, drive, driven in (
            ("process", frame, AFTER_RENDER, drive_process, pipeline.renderer.spectra),
            ("process_output", pipeline.samples[:outputs], BEFORE_LIMITER, drive_process_output, pipeline.samples),
        ):
            if hasattr(self.state, name):
                call = self._bind(name, argument)
                driver = StageDriver(
                    function=call.function,
                    state=call.state,
                    plug_in=self._number,
                    fault=self._fault,
                    frame=frame,
                    changed=zeros(outputs, 2, timing.size // 2),
                    estimated=pipeline.frame,
                )
                self.hooks.append((point, compiled_call(drive, driver, driven)))

    def raise_failure(self, cause: int) -> None:
        if cause == NOT_FINITE:
            raise PlugInError(f"{self.title} gave values that are not finite (NaN or infinity).")
        if not self._errors:
            raise PlugInError(
                f"{self.title} raised an exception, or used an index beyond an array's shape. "
                "Run it with NUMBA_DISABLE_JIT=1 to see where."
            )
        if not isinstance(self._errors[0], Exception):  # Ctrl-C is no fault of its own
            raise self._errors[0]
        is_assignment = isinstance(self._errors[0], AttributeError) and "can't set" in str(self._errors[0])
        with self._failing("raised", " Fill a field in place, as in frame.gain[:] = mask." * is_assignment):
            raise self._errors[0]


def _check_result(estimate: Any) -> None:
    if estimate() is not None:
        raise TypeError("estimate() must fill frame.weights or frame.gain in place, and return nothing")
