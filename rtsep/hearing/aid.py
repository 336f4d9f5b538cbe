"""The hearing aid's stages in order, as hooks around the separation."""

import math
from typing import NamedTuple

from rtsep.dsp.controls import Controls
from rtsep.dsp.limiter import Gains
from rtsep.dsp.parameter import LiveSetting
from rtsep.hearing.canceller import Canceller, adapt, cancel, remember, shift
from rtsep.hearing.compressor import Compressor, compress
from rtsep.hearing.howl import HowlGuard, watch
from rtsep.hearing.own_voice import OwnVoice, duck
from rtsep.runtime.jit import Real1, Real2, Real3, kernel
from rtsep.runtime.lanes import LANES, norm, span, splat, total
from rtsep.runtime.records import Counter, Record

FADE_IN_S = 0.3


class Output(Record):
    gain: float = 1.0  # over all bands
    fade: float  # how far the fade in has come, 0 to 1
    peak: float = 0.0  # since the last estimate


class Aid(NamedTuple):
    hops_per_estimate: int
    fitted: bool
    guards: bool
    cancels: bool
    fade_step: float  # per hop
    own_voice_db: LiveSetting
    compressor: Compressor
    own_voice: OwnVoice
    guard: HowlGuard
    canceller: Canceller
    now: Output
    # The pipeline's own:
    hops: Counter
    controls: Controls
    heard: Real1  # power spectrum of the reference microphone
    limiter: Gains


@kernel
def _power(spectrum: Real2) -> float:
    power = splat(0.0)
    for start in range(0, spectrum.shape[1], LANES):
        power += norm(spectrum[:, span(start)])
    return total(power) if total(power) < 1e30 else 0.0


@kernel
def before_analysis(aid: Aid, hop_in: Real2) -> None:
    cancel(aid.canceller, hop_in)
    if aid.hops.value % aid.hops_per_estimate == 0:
        adapt(aid.canceller, aid.hops_per_estimate * len(hop_in) / aid.canceller.taper.size)


@kernel
def after_render(aid: Aid, spectra: Real3) -> None:
    now, gains = aid.now, aid.compressor.gains
    ears = len(gains)
    if aid.hops.value % aid.hops_per_estimate == 0:
        now.gain = duck(aid.own_voice, _power(spectra[0]), _power(spectra[ears - 1]), aid.own_voice_db.value)
        if aid.guards:
            output_db, now.peak = 20 * math.log10(now.peak / aid.controls.ceiling + 1e-10), 0.0
            now.gain *= watch(aid.guard, aid.heard, output_db, aid.limiter.reduction)
        if aid.fitted:
            compress(aid.compressor, spectra)
    if aid.cancels:
        shift(aid.canceller, spectra)
    now.fade = min(now.fade + aid.fade_step, 1.0)
    for signal in range(len(spectra)):
        for start in range(0, spectra.shape[2], LANES):
            spectra[signal, :, span(start)] *= gains[signal % ears, span(start)] * (now.gain * now.fade**2)


@kernel
def after_limiter(aid: Aid, samples: Real2) -> None:
    peak = aid.now.peak
    for ear in range(len(aid.compressor.gains)):
        for sample in samples[ear]:
            peak = max(peak, abs(sample))
    aid.now.peak = peak
    if aid.cancels:
        remember(aid.canceller, samples)
