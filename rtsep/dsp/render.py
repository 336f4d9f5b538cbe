"""Apply the latest estimate to every hop. The same filter serves the mixture and any of its known parts."""

import math
from typing import NamedTuple

import numpy as np

from rtsep.dsp.controls import Controls
from rtsep.dsp.method_frame import MethodFrame, beamform
from rtsep.runtime.jit import Real1, Real3, Real4, Whole1, kernel, zeros
from rtsep.runtime.lanes import LANES, conj, maximum, norm, pair, span, splat, total
from rtsep.runtime.records import Record

FADE_S = 0.04  # from one talker or method to the next: long enough not to click, and shorter than a syllable
TOP_SHARE = 4  # above the estimated bins, the sound is turned down as much as their top quarter is


class Fade(Record):
    hops_left: int = 0  # until what is applied reaches what is wanted
    wanted_top: float = 0.0  # gain above the estimated bins
    applied_top: float = 0.0


class Renderer(NamedTuple):
    fade_hops: int
    fade: Fade
    references: Whole1  # (outputs,) of the latest estimate
    wanted: Real4  # (outputs, mics, 2, bins) the estimate as one filter
    applied: Real4
    plain: Real1  # (bins,) the share of the reference microphone in `wanted`
    before: Real1  # (bins,) power of the first reference microphone
    after: Real1  # (bins,) and of its output
    spectra: Real3  # (parts * outputs, 2, all bins)


def make_renderer(outputs: int, mics: int, bins: int, parts: int, all_bins: int, hop_s: float) -> Renderer:
    return Renderer(
        fade_hops=round(FADE_S / hop_s),
        fade=Fade(),
        references=zeros(outputs, dtype=np.int64),
        wanted=zeros(outputs, mics, 2, bins),
        applied=zeros(outputs, mics, 2, bins),
        plain=zeros(bins),
        before=zeros(bins),
        after=zeros(bins),
        spectra=zeros(parts * outputs, 2, all_bins),
    )


@kernel
def set_filter(
    renderer: Renderer, estimate: MethodFrame, spectra: Real3, references: Whole1, controls: Controls, fade: bool
) -> None:
    """Make `estimate` the filter, mixed with a floor of the plain microphone so that nothing drops further.

    With a least gain, that share of the unmasked beam is kept too.
    """
    floor, least_gain = controls.floor, controls.least_gain
    outputs, mics, _, bins = estimate.weights.shape
    wanted = renderer.wanted
    before = after = splat(0.0)
    for start in range(0, bins, LANES):
        k = span(start)
        gain = (estimate.gain[k] + least_gain * maximum(1 - estimate.gain[k] - estimate.dry[k], 0.0)) * (1 - floor)
        renderer.plain[k] = floor + (1 - floor) * estimate.dry[k]
        for output in range(outputs):
            for m in range(mics):
                wanted[output, m, :, k] = estimate.weights[output, m, :, k] * gain
            wanted[output, references[output], 0, k] += renderer.plain[k]
        beam = pair(0.0, 0.0)
        for m in range(mics):
            beam += conj(wanted[0, m, :, k]) * spectra[m, :, k]
        renderer.before[k], renderer.after[k] = norm(spectra[references[0], :, k]), norm(beam)
        if start >= bins - bins // TOP_SHARE:
            before += renderer.before[k]
            after += renderer.after[k]
    for output in range(outputs):
        renderer.references[output] = references[output]
    renderer.fade.wanted_top = min(max(math.sqrt(total(after) / (total(before) + 1e-30)), floor), 1.0)
    renderer.fade.hops_left = renderer.fade_hops if fade else max(renderer.fade.hops_left, 1)


@kernel
def render(renderer: Renderer, spectra: Real3) -> None:
    """Filter `spectra` (parts * mics, 2, all bins) into renderer.spectra."""
    outputs, mics, _, bins = renderer.applied.shape
    if renderer.fade.hops_left:
        step = 1 / renderer.fade.hops_left
        renderer.fade.hops_left -= 1
        renderer.fade.applied_top += step * (renderer.fade.wanted_top - renderer.fade.applied_top)
        for output in range(outputs):
            wanted, applied = renderer.wanted[output], renderer.applied[output]
            for m in range(mics):
                for start in range(0, bins, LANES):
                    k = span(start)
                    applied[m, :, k] = applied[m, :, k] * (1 - step) + wanted[m, :, k] * step
    for part in range(len(spectra) // mics):
        heard, out = spectra[part * mics :], renderer.spectra[part * outputs :]
        beamform(renderer.applied, heard, out)
        for output in range(outputs):
            for start in range(bins, spectra.shape[2], LANES):
                k = span(start)
                out[output, :, k] = heard[renderer.references[output], :, k] * renderer.fade.applied_top


@kernel
def remove_late(renderer: Renderer, late: Real3) -> None:
    """Take the `late` reverberation out of the rendered beam. The plain microphone's share stays as it was heard."""
    outputs, mics = renderer.applied.shape[:2]
    for signal in range(len(renderer.spectra)):
        output, heard = signal % outputs, late[signal // outputs * mics :]
        for start in range(0, late.shape[2], LANES):
            k = span(start)
            kept = renderer.spectra[signal, :, k] + heard[renderer.references[output], :, k] * renderer.plain[k]
            for m in range(mics):
                kept -= conj(renderer.applied[output, m, :, k]) * heard[m, :, k]
            renderer.spectra[signal, :, k] = kept
