import numpy as np
import pytest
from drift import cross_two_clocks


@pytest.mark.parametrize(
    ("ppm", "input_hz", "output_hz"), [(200, 16_000, 48_000), (-200, 16_000, 48_000), (100, 48_000, 44_100)]
)
def test_two_clocks_are_bridged_with_a_steady_delay(ppm, input_hz, output_hz):
    found = cross_two_clocks(ppm, 90, input_hz, output_hz)
    assert (found.underruns, found.backlogs) == (0, 0)
    assert np.ptp(found.delays_ms[5:]) < 1
    assert max(found.errors_db[30:]) < -70


@pytest.mark.parametrize("side", ["input", "output"])
def test_a_stall_is_faded_counted_and_leaves_no_delay(side):
    found = cross_two_clocks(50, 40, stall=(side, 20.2, 0.3))
    assert found.underruns + found.backlogs == 1
    assert found.delays_ms[-1] < found.delays_ms[15] + 2.5
    assert found.largest_step < 1.2 * 0.5 * 2 * np.pi * 1000 / 48_000
