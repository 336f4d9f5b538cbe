"""An hour of two drifting clocks, and an hour of rough audio, both simulated.

python bench/all_day.py        # needs the [dev] extra
"""

import sys
from pathlib import Path

import common
import numpy as np

from rtsep import Config, Processor
from rtsep.lab.benchmark import circle, two_talkers
from rtsep.lab.metrics import estoi

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from drift import cross_two_clocks

LOCKED_S = 60


def drift() -> None:
    rows = []
    for ppm in (200, -200):
        found = cross_two_clocks(ppm, 3600)
        rows.append(
            [
                f"{ppm:+}",
                found.underruns + found.backlogs,
                f"{np.ptp(found.delays_ms[1:]):.2f}",
                f"{max(found.errors_db[LOCKED_S:]):.0f}",
            ]
        )
    common.table(["ppm", "Gaps", "Range of the delay, ms", "Worst error after lock, dB"], rows)


def rough_hour() -> None:
    scene = two_talkers(circle(4), 16_000, 60)
    minute, processor = scene.mixture, Processor(Config(array=scene.array, azimuth_deg=scene.azimuth_deg), 16_000)
    rough = [0 * minute, np.clip(300 * minute, -1, 1), minute[:, [0, 0, 0, 0]], minute]
    outputs = [processor.process(block) for block in [minute, *(rough[index // 3 % 4] for index in range(58)), minute]]
    scores = [
        estoi(out[processor.delay_samples :, 0], scene.early[: -processor.delay_samples, 0], 16_000)
        for out in (outputs[0], outputs[-1])
    ]
    common.table(["ESTOI in the first minute", "In the sixtieth"], [[f"{score:.3f}" for score in scores]])


if __name__ == "__main__":
    drift()
    rough_hour()
