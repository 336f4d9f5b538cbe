"""Compile a kernel that another calls as a part of its caller, with no machine code of its own.

Numba would optimise it and make code for it alone, then again within each caller, and each caller's caller. Doing so
once, at the top, shortens the wait of a first run.
"""

import functools
import types
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.types import unliteral


class _Part(JITCodeLibrary):
    """Code that is only ever linked into other code."""

    codegen = types.SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _all_libraries(self, found: dict[Any, None]) -> dict[Any, None]:
        found[self] = None
        for library in self._linking_libraries:
            if isinstance(library, _Part) and library not in found:
                library._all_libraries(found)
            found[library] = None
        return found

    def _get_module_for_linking(self) -> Any:
        """With all that it calls, directly or not. Linking them at every level would copy each many times."""
        module = self._final_module.clone()
        for library in list(self._all_libraries({}))[1:]:
            module.link_in(JITCodeLibrary._get_module_for_linking(library), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"
        return module

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class PartCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Part(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Twin(CPUDispatcher):
    def get_call_template(self, arguments: Any, named: Any) -> Any:
        """Numba would compile it again for each constant that it is given."""
        return super().get_call_template(tuple(map(unliteral, arguments)), named)


class Kernel(CPUDispatcher):
    """Python calls it as any Numba function. Compiled code calls its twin, which is compiled as a part."""

    @functools.cached_property
    def _twin(self) -> Any:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return _Twin(self.py_func, targetoptions=options, pipeline_class=PartCompiler)

    @property
    def _numba_type_(self) -> Any:
        return self._twin._numba_type_
