"""A number of a method or a stage that users can change while it runs."""

from typing import Any

import numba
import numpy as np
from numba.extending import typeof_impl

from rtsep.runtime.records import Record


class _Cell(Record):
    value: np.float32


class Parameter:
    """Keep one as a field or attribute, and read its `value`, compiled or not. Users know it by that field's name.

    It then appears in `set`, `--set`, OSC, recordings and the dashboard. End its name in its unit, as in `floor_db`.
    """

    def __init__(self, default: float, low: float, high: float, help: str = "") -> None:
        if not -np.inf < low <= default <= high < np.inf:
            raise ValueError(f"a Parameter's default, {default}, must lie between its finite limits, {low} and {high}")
        self.default, self.low, self.high, self.help = float(default), float(low), float(high), help
        self.record = _Cell(value=np.float32(default))

    @property
    def value(self) -> float:
        """As the user has last set it."""
        return float(self.record.value)

    def __copy__(self) -> Parameter:
        return Parameter(self.default, self.low, self.high, self.help)


class LiveSetting(Parameter):
    """Follows one of rtsep's own live settings, which config.py declares."""

    def __init__(self, name: str) -> None:
        super().__init__(0, 0, 0)
        self.name = name


@typeof_impl.register(Parameter)  # type: ignore[untyped-decorator]
def _as_its_record(parameter: Parameter, context: Any) -> Any:
    return numba.typeof(parameter.record)
