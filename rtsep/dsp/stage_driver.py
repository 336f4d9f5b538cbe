"""Run a user's stage on the output's spectra and samples, and check what it gives back."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.faults import NOT_FINITE, RAISED, Fault, is_finite, note_fault
from rtsep.dsp.method_frame import MethodFrame
from rtsep.runtime.jit import Real1, Real2, Real3, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, conj, fill, norm, span
from rtsep.runtime.native import call, shaped
from rtsep.runtime.planes import interleave, split


class Frame(NamedTuple):
    """What a stage's `process` gets on every hop. It may change `output` and `gain`."""

    frequency_hz: Real1  # (bins,)
    spectra: Real3  # (microphones, 2, bins) real and imaginary parts
    azimuth_deg: Real1  # (bins,) where each bin's sound came from; NaN above 8 kHz or with one microphone
    mask: Real1  # (bins,) the method's own gain
    gain: Real1  # (bins,) starts at one, and multiplies the output
    output: NDArray[np.complex64]  # (outputs, bins) each ear's spectrum, as the method and earlier stages left it


class StageDriver(NamedTuple):
    function: int  # the call of the stage's `process`, or of its `process_output`
    state: int
    plug_in: int  # its number
    fault: Fault
    frame: Frame
    changed: Real3  # (outputs, 2, bins) scratch
    estimated: MethodFrame


def make_stage_frame(frequency_hz: NDArray[np.floating], spectra: Real3, outputs: int) -> Frame:
    bins = frequency_hz.size
    return Frame(
        frequency_hz=aligned(frequency_hz),
        spectra=spectra,
        azimuth_deg=aligned(np.full(bins, np.nan)),
        mask=aligned(np.ones(bins)),
        gain=zeros(bins),
        output=zeros(outputs, bins, dtype=np.complex64),
    )


@kernel
def drive_process(driver: StageDriver, spectra: Real3) -> None:
    """`spectra` (parts * outputs, 2, bins) start with the mixture's. Its known parts change by the same factor."""
    frame, estimated, changed = driver.frame, driver.estimated, driver.changed
    outputs, _, bins = changed.shape
    for start in range(0, estimated.gain.size, LANES):
        k = span(start)
        frame.azimuth_deg[k] = estimated.azimuth_deg[k]
        frame.mask[k] = estimated.gain[k] + estimated.dry[k]
    fill(frame.gain, 1.0)
    interleave(spectra, frame.output, bins)
    if not driver.fault.cause and call(driver.function, (driver.state,)):
        note_fault(driver.fault, driver.plug_in, RAISED)
    split(frame.output, changed, bins)
    if not (is_finite(frame.gain) and is_finite(shaped(changed, (changed.size,)))):
        note_fault(driver.fault, driver.plug_in, NOT_FINITE)
    for output in range(outputs):
        for start in range(0, bins, LANES):
            k = span(start)
            before, after = spectra[output, :, k], changed[output, :, k] * frame.gain[k]
            spectra[output, :, k] = after
            for part in range(output + outputs, len(spectra), outputs):
                spectra[part, :, k] *= after * conj(before) / (norm(before) + 1e-30)
    if driver.fault.cause:
        spectra[:] = 0


@kernel
def drive_process_output(driver: StageDriver, samples: Real2) -> None:
    if not driver.fault.cause and call(driver.function, (driver.state,)):
        note_fault(driver.fault, driver.plug_in, RAISED)
    if not is_finite(shaped(samples, (samples.size,))):
        note_fault(driver.fault, driver.plug_in, NOT_FINITE)
    if driver.fault.cause:
        samples[:] = 0
