"""Decide which sector holds the wanted talker, and where in it the beam points."""

import math
from typing import NamedTuple

from rtsep.dsp.angles import STEPS, fold, turn, wrap
from rtsep.dsp.controls import Controls, wants_everyone
from rtsep.dsp.spatial.doa import Steering, make_steering
from rtsep.dsp.spatial.mixture import BIRTH_SHARE, SLOTS, Mixture, is_sounding, seed
from rtsep.dsp.spatial.posterior import Posterior, want_sector
from rtsep.dsp.spatial.tracker import TRACKS, Tracker, move_track
from rtsep.dsp.spatial.voices import Voices
from rtsep.runtime.jit import inline, kernel, rate_per_step
from rtsep.runtime.records import Record

BEAM_S = 0.12  # the beam glides to its talker: quicker would follow each frame's error
LEAD = 0.8  # of the way from a component's mean to its latest evidence, which keeps up with a walker
# In follow mode, a talker who starts as the other stops takes the floor at once. One who was talking over them waits
# until they have been quiet for YIELD_S, unless they are louder.
HANDOVER_S, OVERLAP_S, YIELD_S = 0.03, 0.2, 0.7
LOUDER, KEEPS_TALKING = 1.8, 0.6  # a ratio of powers, and an activity: less of either would flutter between equals
IGNORED_WIDTH_DEG = 15.0
SHIFT_DEG = 7.0  # what was learnt about the target is partly forgotten each time the beam has moved this far


class Aim(Record):
    """Angles are bearings."""

    centre_deg: float = math.nan  # of the sector
    beam_deg: float = 0.0
    interferer_deg: float = 0.0  # of the most active source outside the sector
    anchor_deg: float = 0.0  # where the beam was when it last shifted
    asked_deg: float = math.nan  # the controls' last bearing
    yaw_deg: float = 0.0  # and their last yaw
    floor_holder: int = -1  # a track
    everyone: bool = True  # so that aiming at one talker starts with a jump
    version: int = 0  # of the controls that the ignored directions are from
    jumped: bool = False  # in this frame, the beam went to another talker
    shifted: bool = False  # or has come SHIFT_DEG with the same one


class Sector(NamedTuple):
    beam_rate: float
    now: Aim
    target: Steering
    interferer: Steering


def make_sector(mics: int, bins: int, step_s: float) -> Sector:
    return Sector(
        beam_rate=rate_per_step(step_s, BEAM_S),
        now=Aim(),
        target=make_steering(mics, bins),
        interferer=make_steering(mics, bins),
    )


@kernel
def _floor_holder(now: Aim, tracker: Tracker, voices: Voices) -> float:
    """The bearing of whoever holds the floor; until anyone does, that of the latest speech."""
    held, t = (
        now.floor_holder if now.floor_holder >= 0 and tracker.identity[now.floor_holder] else -1,
        tracker.now.speaking,
    )
    if t >= 0 and t != held and tracker.spoken_s[t] > HANDOVER_S:
        quiet_s = tracker.quiet_s[held] if held >= 0 else math.inf
        is_next = quiet_s > HANDOVER_S and tracker.turn_s[t] < quiet_s + OVERLAP_S
        is_louder = tracker.activity[t] > KEEPS_TALKING and tracker.loudness[t] > LOUDER * tracker.loudness[held]
        if quiet_s > YIELD_S or is_next or (is_louder and tracker.number[t]):
            held = t
    now.floor_holder = held
    return float(tracker.bearing_deg[held]) if held >= 0 else voices.now.leading_deg


@kernel
def _turn_head(now: Aim, tracker: Tracker, mixture: Mixture, yaw_deg: float) -> None:
    """As the array turns, all that is known turns the other way."""
    turned_deg, span_deg = turn(yaw_deg, now.yaw_deg), mixture.span_deg
    now.yaw_deg = yaw_deg
    now.centre_deg = fold(now.centre_deg - turned_deg, span_deg)
    now.beam_deg = fold(now.beam_deg - turned_deg, span_deg)
    for t in range(TRACKS):
        move_track(tracker, t, fold(tracker.bearing_deg[t] - turned_deg, span_deg))
    for i in range(SLOTS):
        mixture.mean_deg[i] = fold(mixture.mean_deg[i] - turned_deg, span_deg)
    for cell in range(mixture.slow.size):
        mixture.slow[cell] *= math.exp(-abs(turned_deg) / SHIFT_DEG)


@inline
def _ignored_deg(controls: Controls, index: int, span_deg: float) -> float:
    return fold(controls.ignored_deg[index] - controls.yaw_deg, span_deg)


@kernel
def _is_ignored(controls: Controls, bearing_deg: float, span_deg: float) -> bool:
    for index in range(controls.ignored):
        if abs(turn(bearing_deg, _ignored_deg(controls, index, span_deg))) <= IGNORED_WIDTH_DEG:
            return True
    return False


@kernel
def _aim_at_everyone(now: Aim, voices: Voices, mixture: Mixture, posterior: Posterior, controls: Controls) -> None:
    """Every voice is wanted, and the beam is on the one that leads. The interferer is the strongest of the rest."""
    now.centre_deg = now.beam_deg = now.anchor_deg = voices.now.leading_deg
    now.jumped = now.shifted = False
    now.interferer_deg, strongest = (now.centre_deg + mixture.span_deg / 2) % mixture.span_deg, 0.0
    for i in range(SLOTS):
        posterior.wanted[i] = voices.voiced[i]
        strength = mixture.weight[i] * (1 - voices.voiced[i] + 10 * posterior.unwanted[i])
        if strength > strongest and abs(turn(mixture.mean_deg[i], now.centre_deg)) > controls.width_deg:
            now.interferer_deg, strongest = mixture.mean_deg[i], strength


@kernel
def _aim_at_one(sector: Sector, voices: Voices, tracker: Tracker, mixture: Mixture, controls: Controls) -> None:
    now, width_deg, asked_deg, span_deg = sector.now, controls.width_deg, controls.bearing_deg, mixture.span_deg
    if math.isnan(asked_deg):
        now.centre_deg = _floor_holder(now, tracker, voices)
    elif asked_deg != now.asked_deg or not controls.lock_on:
        now.centre_deg = fold(asked_deg - controls.yaw_deg, span_deg)
    source = interferer = -1
    for i in range(SLOTS):
        if not is_sounding(mixture, i):
            continue
        if abs(turn(mixture.mean_deg[i], now.centre_deg)) <= width_deg:
            source = i if source < 0 or mixture.weight[i] > mixture.weight[source] else source
        elif interferer < 0 or mixture.presence[i] > mixture.presence[interferer]:
            interferer = i
    now.jumped = now.everyone or abs(turn(now.beam_deg, now.centre_deg)) > width_deg + 1
    if now.jumped:
        now.beam_deg = now.anchor_deg = now.centre_deg
    if source >= 0:
        source_deg = mixture.mean_deg[source] + LEAD * mixture.lead_deg[source]
        now.beam_deg = wrap(now.beam_deg + sector.beam_rate * turn(source_deg, now.beam_deg))
        now.centre_deg = now.beam_deg if controls.lock_on else now.centre_deg
    now.shifted = abs(turn(now.beam_deg, now.anchor_deg)) > SHIFT_DEG
    if now.shifted:
        now.anchor_deg = now.beam_deg
    if interferer >= 0:
        now.interferer_deg = mixture.mean_deg[interferer]
    elif now.jumped or abs(turn(now.interferer_deg, now.centre_deg)) <= width_deg:
        now.interferer_deg = (now.centre_deg + span_deg / 2) % span_deg


@kernel
def aim(
    sector: Sector, voices: Voices, tracker: Tracker, mixture: Mixture, posterior: Posterior, controls: Controls
) -> None:
    """Place the sector and the beam, and choose which of the mixture's components are wanted."""
    now, span_deg, everyone = sector.now, mixture.span_deg, wants_everyone(controls)
    if controls.yaw_deg != now.yaw_deg:
        _turn_head(now, tracker, mixture, controls.yaw_deg)
    for cell in range(STEPS + 1 if controls.version != now.version else 0):
        voices.heeded[cell] = not _is_ignored(controls, cell * span_deg / STEPS, span_deg)
    for i in range(SLOTS):
        posterior.unwanted[i] = _is_ignored(controls, float(mixture.mean_deg[i]), span_deg)
    if everyone:
        _aim_at_everyone(now, voices, mixture, posterior, controls)
        now.jumped = not now.everyone
    else:
        _aim_at_one(sector, voices, tracker, mixture, controls)
        want_sector(posterior, mixture, now.centre_deg, controls.width_deg)
    for i in range(SLOTS):
        posterior.wanted[i] *= 1 - posterior.unwanted[i]
    now.everyone, now.asked_deg, now.version = everyone, controls.bearing_deg, controls.version
    seed(mixture, now.beam_deg, BIRTH_SHARE)
    for t in range(TRACKS):
        if tracker.number[t]:  # ready for their next word
            seed(mixture, float(tracker.bearing_deg[t]), BIRTH_SHARE)
    for index in range(controls.ignored):
        seed(mixture, _ignored_deg(controls, index, span_deg), BIRTH_SHARE)
