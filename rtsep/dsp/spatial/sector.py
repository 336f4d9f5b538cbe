"""Decide which sector holds the wanted talker, and where in it the beam points."""

import math
from typing import NamedTuple

from rtsep.dsp.angles import fold, turn, wrap
from rtsep.dsp.controls import Controls
from rtsep.dsp.spatial.doa import Steering, make_steering
from rtsep.dsp.spatial.mixture import BIRTH_SHARE, SLOTS, Mixture, seed
from rtsep.dsp.spatial.tracker import TRACKS, Tracker
from rtsep.runtime.jit import kernel, rate_per_step
from rtsep.runtime.records import Record

BEAM_S = 0.08  # the beam glides to its talker: quicker would follow each frame's error
# In follow mode, a talker who starts as the other stops takes the floor at once. One who was talking over them waits.
HANDOVER_S, OVERLAP_S, YIELD_S = 0.015, 0.2, 0.7
LEADING = 0.5  # share of the latest evidence that it takes: a reflection seldom has as much
SHIFT_DEG = 7.0  # what was learnt about the target is partly forgotten each time the beam has moved this far


class Aim(Record):
    """Angles are bearings."""

    centre_deg: float = math.nan  # of the sector
    beam_deg: float = 0.0
    interferer_deg: float = 0.0  # of the most active talker outside the sector
    anchor_deg: float = 0.0  # where the beam was when it last shifted
    asked_deg: float = math.nan  # the controls' last bearing
    yaw_deg: float = 0.0  # and their last yaw
    floor_holder: int = -1  # a track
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
def _floor_holder(now: Aim, tracker: Tracker, mixture: Mixture) -> float:
    """The bearing of whoever holds the floor; until anyone does, of the strongest component."""
    held = now.floor_holder if now.floor_holder >= 0 and tracker.life_s[now.floor_holder] > 0 else -1
    for t in range(TRACKS):
        if tracker.presence[t] < LEADING or tracker.spoken_s[t] < HANDOVER_S or tracker.life_s[t] == 0:
            continue
        quiet_s = tracker.quiet_s[held] if held >= 0 else math.inf
        fresh = tracker.turn_s[t] < quiet_s + OVERLAP_S
        if quiet_s > YIELD_S or (fresh and tracker.presence[t] > 3 * tracker.presence[held]):
            held = t
    now.floor_holder = held
    return float(tracker.bearing_deg[held] if held >= 0 else mixture.mean_deg[mixture.weight[:SLOTS].argmax()])


@kernel
def _turn_head(now: Aim, tracker: Tracker, mixture: Mixture, yaw_deg: float) -> None:
    """As the array turns, all that is known turns the other way."""
    turned_deg, span_deg = turn(yaw_deg, now.yaw_deg), mixture.span_deg
    now.yaw_deg = yaw_deg
    now.centre_deg = fold(now.centre_deg - turned_deg, span_deg)
    now.beam_deg = fold(now.beam_deg - turned_deg, span_deg)
    for bearings in (tracker.bearing_deg, mixture.mean_deg):
        for index in range(bearings.size):
            bearings[index] = fold(bearings[index] - turned_deg, span_deg)
    for cell in range(mixture.slow.size):
        mixture.slow[cell] *= math.exp(-abs(turned_deg) / SHIFT_DEG)


@kernel
def aim(sector: Sector, tracker: Tracker, mixture: Mixture, controls: Controls) -> None:
    """Place the sector and the beam."""
    now, width_deg, asked_deg, span_deg = sector.now, controls.width_deg, controls.bearing_deg, mixture.span_deg
    first = math.isnan(now.centre_deg)
    if controls.yaw_deg != now.yaw_deg:
        _turn_head(now, tracker, mixture, controls.yaw_deg)
    if math.isnan(asked_deg):
        now.centre_deg = _floor_holder(now, tracker, mixture)
    elif asked_deg != now.asked_deg or not controls.lock_on:
        now.centre_deg = fold(asked_deg - controls.yaw_deg, span_deg)
    now.asked_deg = asked_deg
    talker = interferer = -1
    for t in range(TRACKS):
        if not tracker.number[t]:
            continue
        if abs(turn(tracker.bearing_deg[t], now.centre_deg)) <= width_deg:
            talker = t if talker < 0 or tracker.activity[t] > tracker.activity[talker] else talker
        elif interferer < 0 or tracker.activity[t] > tracker.activity[interferer]:
            interferer = t
    now.jumped = first or abs(turn(now.beam_deg, now.centre_deg)) > width_deg + 1
    if now.jumped:
        now.beam_deg = now.anchor_deg = now.centre_deg
    if talker >= 0:
        now.beam_deg = wrap(now.beam_deg + sector.beam_rate * turn(tracker.bearing_deg[talker], now.beam_deg))
        now.centre_deg = now.beam_deg if controls.lock_on else now.centre_deg
    now.shifted = abs(turn(now.beam_deg, now.anchor_deg)) > SHIFT_DEG
    if now.shifted:
        now.anchor_deg = now.beam_deg
    now.interferer_deg = (
        tracker.bearing_deg[interferer] if interferer >= 0 else (now.centre_deg + span_deg / 2) % span_deg
    )
    seed(mixture, now.beam_deg, BIRTH_SHARE)
