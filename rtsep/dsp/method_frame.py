"""What a method is given every 8 ms, and the filter that it fills in."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from rtsep.runtime.jit import Real1, Real2, Real3, Real4, Whole1, kernel
from rtsep.runtime.lanes import LANES, conj, fill, pair, span
from rtsep.runtime.native import shaped
from rtsep.runtime.records import Record


class Moment(Record):
    """The numbers that describe one frame."""

    azimuth_deg: float = math.nan  # of the wanted talker, as far as it is known; NaN with one microphone
    sector_deg: float = math.nan  # the middle of the sector that they are in
    width_deg: float = 0.0  # how far the sector reaches to either side
    scale: float = 0.0  # that the spectra were multiplied by; 0 in digital silence
    microphones: int = 0  # that are in use, and no copy of another
    everyone: bool = False  # all speech is wanted, and the wanted talker is just whoever leads now
    has_echo: bool = False  # a loudspeaker's echo is being taken out of the spectra
    knows_speech: bool = False  # the method sets this if it has filled in `speech`
    restart: bool = False  # the method was just chosen, or the talker or a reference microphone is another
    moved: bool = False  # the talker has moved a few degrees since this was last true


class Talkers(NamedTuple):
    """Each is (8,), with a place for each talker who is being tracked."""

    number: Real1  # stays with them through pauses; 0 marks a free place
    azimuth_deg: Real1
    activity: Real1  # 0 to 1, over the last few syllables


class MethodFrame(NamedTuple):
    """The argument of a method's `estimate`. It fills in the last four fields, and changes no other.

    Each output is gain * (weights^H spectra) + dry * its reference microphone. Complex fields are complex64, unless
    the method asks for `split_complex`.
    """

    now: Moment
    spectra: Real3  # complex (mics, bins), scaled to a steady level; zero for a faulty microphone
    power: Real1  # (bins,) their mean power
    typical: Real1  # (bins,) its mean over 1.5 s
    recent: Real1  # (bins,) its mean over 50 ms
    onset: Real1  # (bins,) near 1 where sound is just starting
    in_use: Real1  # (mics,) 1, or 0 for a faulty microphone
    references: Whole1  # (outputs,) the microphone that each output stands for
    talkers: Talkers
    azimuth_deg: Real1  # (bins,) where each bin's sound came from
    inside: Real1  # (bins,) how well the best direction in the sector explains it, 0 to 1
    outside: Real1  # (bins,) and the best direction elsewhere
    posterior: Real1  # (bins,) the probability that it is the wanted talker's: Madhu's Eq. 8
    ignored: Real1  # (bins,) and that it comes from a direction that is ignored
    steering: Real3  # complex (mics, bins) of unit length: what the microphones hear of the wanted talker
    interferer_steering: Real3  # and of the most active other talker, or else of the opposite direction
    echo: Real2  # complex (bins,) what was taken out of the first reference microphone, while there is an echo
    speech: Real1  # (bins,) optional: the share that is anyone's speech, by which rtsep tells who is a talker
    weights: Real4  # complex (outputs, mics, bins); at first they pass the references, and then keep their values
    gain: Real1  # (bins,) starts each frame at one
    dry: Real1  # (bins,) starts each frame at zero


def split_complex[F: Callable[..., Any]](estimate: F) -> F:
    """Ask for each complex field as floats, with an axis of (real, imaginary) before the bins.

    That is how the pipeline holds them, because loops over bins then vectorise.
    """
    estimate.splits_complex = True  # type: ignore[attr-defined]
    return estimate


@kernel
def pass_references(weights: Real4, references: Whole1) -> None:
    """Make each output its reference microphone."""
    fill(shaped(weights, (weights.size,)), 0.0)
    for output in range(references.size):
        fill(weights[output, references[output], 0], 1.0)


@kernel
def beamform(weights: Real4, spectra: Real3, out: Real3) -> None:
    """out[output] = weights[output]^H spectra, over the bins of `weights`."""
    outputs, mics, _, bins = weights.shape
    for output in range(outputs):
        for start in range(0, bins, LANES):
            k = span(start)
            beam = pair(0.0, 0.0)
            for m in range(mics):
                beam += conj(weights[output, m, :, k]) * spectra[m, :, k]
            out[output, :, k] = beam
