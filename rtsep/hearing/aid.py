"""The hearing aid's stages in order, as hooks around the separation."""

import math
from typing import NamedTuple

from rtsep.dsp.controls import Controls
from rtsep.dsp.limiter import Gains
from rtsep.dsp.parameter import LiveSetting
from rtsep.hearing.canceller import Canceller, adapt, cancel, remember
from rtsep.hearing.compressor import Bands, Compressor, compress, measure_bands
from rtsep.hearing.equaliser import Equaliser, equalise, set_gains
from rtsep.hearing.howl import HowlGuard, Loop, watch
from rtsep.hearing.own_voice import OwnVoice, duck
from rtsep.hearing.shift import Shifter, shift
from rtsep.runtime.jit import Real2, Real3, Whole1, kernel
from rtsep.runtime.lanes import LANES, span
from rtsep.runtime.records import Counter, Record

FADE_IN_S = 0.3


class Output(Record):
    gain: float = 1.0  # over all bands
    fade: float  # how far the fade in has come, 0 to 1
    is_limited: bool = False  # since the last estimate, a band or a sample has reached its limit


class Aid(NamedTuple):
    hops_per_estimate: int
    guards: bool
    cancels: bool
    fade_step: float  # per hop
    greatest_db: Real2  # (ears, bands) the most output, in dB FS
    own_voice_db: LiveSetting
    bands: Bands
    loop: Loop
    compressor: Compressor
    own_voice: OwnVoice
    guard: HowlGuard
    equaliser: Equaliser
    shifter: Shifter
    canceller: Canceller
    now: Output
    # The pipeline's own:
    hops: Counter
    controls: Controls
    heard: Real3  # the microphones' spectra
    references: Whole1
    limiter: Gains


@kernel
def before_analysis(aid: Aid, hop_in: Real2) -> None:
    cancel(aid.canceller, hop_in)
    if aid.hops.value % aid.hops_per_estimate == 0:
        adapt(aid.canceller, aid.hops_per_estimate * len(hop_in) / aid.canceller.taper.size)


@kernel
def _choose_gains(aid: Aid, volume_db: float) -> None:
    """The fitting's, as far as the howl guard and the greatest levels allow."""
    loop, aid.now.is_limited = aid.loop, False
    for ear in range(len(loop.gain_db)):
        for band in range(loop.gain_db.shape[1]):
            gain_db = min(aid.compressor.gain_db[ear, band], aid.guard.cap_db[band] - volume_db)
            if aid.greatest_db[ear, band] < math.inf:  # a band's gain reaches to its neighbours' centres
                around = slice(max(band - 1, 0), band + 2)
                power = max(loop.rendered[ear, around].sum(), aid.compressor.power[ear, around].sum())
                allowed_db = aid.greatest_db[ear, band] - 10 * math.log10(power + 1e-15) - volume_db
                aid.now.is_limited |= allowed_db < gain_db
                gain_db = min(gain_db, allowed_db)
            loop.gain_db[ear, band] = min(max(gain_db, -90.0), 90.0)
    set_gains(aid.equaliser, loop.gain_db)


@kernel
def _renew(aid: Aid, spectra: Real3) -> None:
    loop, volume_db = aid.loop, 20 * math.log10(aid.controls.volume)
    for ear in range(len(loop.heard)):
        measure_bands(aid.bands, spectra[ear], loop.rendered[ear])
        measure_bands(aid.bands, aid.heard[aid.references[ear]], loop.heard[ear])
    aid.now.gain = duck(aid.own_voice, loop.rendered[0].sum(), loop.rendered[-1].sum(), aid.own_voice_db.value)
    if aid.guards:
        later_db = volume_db + 20 * math.log10(aid.limiter.reduction * aid.now.gain + 1e-10)
        watch(aid.guard, loop, later_db, aid.now.is_limited)
    compress(aid.compressor, loop.rendered, aid.controls.fitting, aid.hops.value > 0)
    _choose_gains(aid, volume_db)


@kernel
def after_render(aid: Aid, spectra: Real3) -> None:
    now = aid.now
    if aid.hops.value % aid.hops_per_estimate == 0:
        _renew(aid, spectra)
    now.fade = min(now.fade + aid.fade_step, 1.0)
    for signal in range(len(spectra) if now.gain * now.fade < 1 else 0):
        for start in range(0, spectra.shape[2], LANES):
            spectra[signal, :, span(start)] *= now.gain * now.fade**2


@kernel
def after_synthesis(aid: Aid, samples: Real2) -> None:
    equalise(aid.equaliser, samples)
    if aid.cancels:
        shift(aid.shifter, samples)
    for ear in range(len(aid.loop.heard) if aid.guards else 0):
        largest, over = aid.controls.ceilings[ear] / aid.controls.volume, 0
        for sample in samples[ear]:
            over += abs(sample) > largest
        aid.now.is_limited |= over > 0


@kernel
def after_limiter(aid: Aid, samples: Real2) -> None:
    remember(aid.canceller, samples)
