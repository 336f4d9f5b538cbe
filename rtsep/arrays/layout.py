"""All that is fixed once a pipeline is built."""

from dataclasses import dataclass

from rtsep.arrays.geometry import MicArray
from rtsep.arrays.heads import Responses
from rtsep.arrays.steering import Grid, steering_table
from rtsep.dsp.windows import Timing


@dataclass(frozen=True)
class Layout:
    array: MicArray
    grid: Grid
    timing: Timing
    references: list[int]  # the microphone that each output stands for

    def steering_table(self) -> Responses:
        return steering_table(self.array, self.grid, self.timing.frequency_hz)
