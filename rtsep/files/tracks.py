"""Each talker's direction and activity over time, written as a CSV while processing."""

import csv
from collections.abc import Iterator
from typing import TextIO

from rtsep.assembly.snapshot import Records, talkers_in
from rtsep.dsp.telemetry import Summary
from rtsep.processor import Processor

ROW_S = 0.1


def _sampled(processor: Processor, count: int, records: Records) -> Iterator[tuple[float, Summary]]:
    """Of `records`, which end with estimate number `count`, one about every ROW_S, with its time."""
    first, every = count - len(records) + 1, round(ROW_S / processor.layout.timing.step_s)
    return ((processor.time_of(first + index), records[index]) for index in range(-first % every, len(records), every))


class TrackWriter:
    """A row for each known talker, about ten times a second."""

    def __init__(self, file: TextIO, processor: Processor) -> None:
        self._rows, self._processor = csv.writer(file, lineterminator="\n"), processor
        self.start_s = 0.0  # the processor's time that counts as zero
        self._rows.writerow(["time_s", "talker", "azimuth_deg", "activity"])

    def write(self, count: int, records: Records) -> None:
        for time_s, record in _sampled(self._processor, count, records):
            for talker in talkers_in(record, self._processor.layout.grid):
                self._rows.writerow(
                    [
                        f"{max(time_s - self.start_s, 0):.3f}",
                        talker.number,
                        f"{talker.azimuth_deg:.1f}",
                        f"{talker.activity:.2f}",
                    ]
                )
