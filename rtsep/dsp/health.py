"""Leave out a microphone that fails, take it back when it recovers, and follow capture slots that rotate."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.levels import Levels
from rtsep.runtime.jit import Real1, Real2, Real3, Whole1, Whole2, aligned, decay_per_step, kernel, zeros
from rtsep.runtime.lanes import LANES, conj, norm, span, splat, total
from rtsep.runtime.records import Record

FAULTS = ("", "dead", "far louder than the others", "unlike its neighbours", "a copy of another", "in the wind")
WELL, DEAD, LOUD, UNLIKE, COPY, WIND = range(len(FAULTS))

QUIET_DB, LOUD_DB, MARGIN_DB = 22.0, 18.0, 5.0  # from the middle microphone; a faulty one must come this much closer
UNLIKE_BELOW, ALIKE_ABOVE = 0.25, 0.7  # correlation below 500 Hz, where neighbours hear nearly the same
LOW_BINS = 16
MOST_ON_A_HEAD = 8  # more are a sphere of microphones, and not a pair of hearing aids
SHADOW_DB, BESIDE_DB = 25.0, 8.0  # a head adds this much, unless a microphone differs so from the one beside it
WIND_SHARE = 0.85  # of its power lies below 500 Hz
WIND_BELOW, WIND_DB = 0.5, 6.0  # wind is unlike at each microphone, and louder than where there is none
FAIL_S, RECOVER_S = 0.12, 0.5  # of evidence: less would drop a microphone for a tap, and more lets a fault be heard
LIKENESS_S, USUAL_S = 0.2, 1.0
SPARE_SLOT_SHARE, ROTATION_STEPS = 1e-3, 3
SILENT_DB = -230.0


class Rotation(Record):
    shift: int = 0  # of the capture slots, in force
    candidate: int = 0  # to replace it
    votes: int = 0  # for the candidate


class Usual(Record):
    level_db: float = math.nan  # breaks the tie between two halves of an array


class Health(NamedTuple):
    step_s: float
    likeness_memory: float
    slots: int  # that may rotate, or 0
    on_a_head: bool
    home_references: Whole1  # (outputs,)
    home_columns: Whole1  # (signals,)
    nearest: Whole2  # (mics, mics) all microphones by their distance from each
    rotation: Rotation
    slot_energy: Real1
    usual: Usual
    level_db: Real1  # (mics,)
    fault: Real1  # (mics,)
    contrary_s: Real1  # (mics,) how long the evidence has been against `fault`
    products: Real2  # (mics, 3) smoothed: with its two nearest neighbours, and with itself
    likeness: Real1  # (mics,)
    power: Real1  # (mics,) smoothed as the products are
    calm_db: Real1  # (mics,) the level, or SILENT_DB in wind


def make_health(
    spacings: NDArray[np.floating],
    references: list[int],
    columns: list[int],
    slots: int,
    on_a_head: bool,
    step_s: float,
) -> Health:
    mics = len(spacings)
    return Health(
        step_s=step_s,
        likeness_memory=decay_per_step(step_s, LIKENESS_S),
        slots=slots,
        on_a_head=on_a_head,
        home_references=aligned(references, np.int64),
        home_columns=aligned(columns, np.int64),
        nearest=aligned(np.argsort(spacings, kind="stable"), np.int64),
        rotation=Rotation(),
        slot_energy=zeros(slots),
        usual=Usual(),
        level_db=zeros(mics),
        fault=zeros(mics),
        contrary_s=zeros(mics),
        products=zeros(mics, 3),
        likeness=zeros(mics),
        power=zeros(mics),
        calm_db=zeros(mics),
    )


@kernel
def follow_slots(health: Health, samples: Real2, mics: int, columns: Whole1) -> None:
    """If one even shift alone puts silence in every spare slot and sound in the rest, read the microphones there."""
    slots, energy, rotation = health.slots, health.slot_energy, health.rotation
    energy[:] = 0
    for n in range(len(samples)):
        for slot in range(slots):
            energy[slot] += samples[n, slot] * samples[n, slot]
    found = rotation.shift
    for shift in range(0, slots, 2):
        weakest, spare = math.inf, 0.0
        for slot in range(slots):
            used = False
            for m in range(mics):
                used |= (health.home_columns[m] + shift) % slots == slot
            weakest, spare = (min(weakest, energy[slot]), spare) if used else (weakest, max(spare, energy[slot]))
        found = shift if spare < SPARE_SLOT_SHARE * weakest else found
    rotation.votes = rotation.votes + 1 if found == rotation.candidate else 1
    rotation.candidate = found
    if rotation.votes == ROTATION_STEPS:
        rotation.shift = found
        for signal in range(columns.size):
            home = health.home_columns[signal]
            columns[signal] = home - home % slots + (home + found) % slots


@kernel
def _middle(values: Real1, least: float, tie_break: float) -> float:
    """The median of the values above `least`. Between two, it is the one nearer to `tie_break`, or the larger."""
    lower = upper = least
    for value in values:
        below = above = count = 0
        for other in values:
            count += other > least
            below += least < other < value
            above += other > value
        if value > least and 2 * below <= count and 2 * above <= count:
            lower, upper = min(lower, value) if lower > least else value, max(upper, value)
    return lower if abs(lower - tie_break) < abs(upper - tie_break) else upper


@kernel
def _compare_neighbours(health: Health, spectra: Real3, levels: Levels, scale: float) -> None:
    mics, products = health.fault.size, health.products
    for m in range(mics):
        for which in range(3):
            other, product = health.nearest[m, min((which + 1) % 3, mics - 1)], splat(0.0)
            for start in range(0, LOW_BINS, LANES):
                product += (spectra[m, :, span(start)] * conj(spectra[other, :, span(start)])).real
            products[m, which] = health.likeness_memory * products[m, which] + total(product) * scale
        health.power[m] = health.likeness_memory * health.power[m] + levels.mic_power[m] * levels.power.size * scale
    for m in range(mics):
        best = -1.0
        for which in range(2):
            other = health.nearest[m, min(which + 1, mics - 1)]
            both = math.sqrt(1.0 * products[m, 2] * products[other, 2]) + 1e-30
            best = max(
                best, products[m, which] / both if health.fault[other] in (WELL, COPY, WIND) else UNLIKE_BELOW + 0.2
            )
        health.likeness[m] = best


@kernel
def _find_wind(health: Health) -> bool:
    """Fill `calm_db`. True if the calm microphones agree with each other, and so can do without the rest."""
    level_db, sheltered_db, agree = health.level_db, math.inf, False
    for m in range(level_db.size):
        is_alike = health.likeness[m] > ALIKE_ABOVE
        if is_alike or (level_db.size == 2 and health.on_a_head):
            sheltered_db, agree = min(sheltered_db, level_db[m]), agree or is_alike
    for m in range(level_db.size):
        is_rumble = health.products[m, 2] > WIND_SHARE * health.power[m] and health.likeness[m] < WIND_BELOW
        health.calm_db[m] = SILENT_DB if is_rumble and level_db[m] > sheltered_db + WIND_DB > SILENT_DB else level_db[m]
    return agree


@kernel
def _allowance_db(health: Health, m: int) -> float:
    """How much further than usual a microphone's level may be from the middle one."""
    beside = health.nearest[m, 1] if health.fault.size > 2 else m
    return SHADOW_DB if health.on_a_head and abs(health.level_db[m] - health.level_db[beside]) < BESIDE_DB else 0.0


@kernel
def measure(spectra: Real3, levels: Levels) -> None:
    for m in range(levels.mic_power.size):
        energy = splat(0.0)
        for start in range(0, levels.power.size, LANES):
            energy += norm(spectra[m, :, span(start)])
        levels.mic_power[m] = total(energy) / levels.power.size


@kernel
def choose_references(health: Health, levels: Levels) -> bool:
    """Each is the microphone in use that is nearest to the output's own. True if one has changed."""
    changed = False
    for output in range(levels.references.size):
        before = levels.references[output]
        for m in health.nearest[health.home_references[output]][::-1]:
            levels.references[output] = m if levels.in_use[m] else levels.references[output]
        changed |= levels.references[output] != before
    return changed


@kernel
def examine(health: Health, spectra: Real3, levels: Levels) -> bool:
    """Update levels.in_use and levels.references. True if a reference microphone has changed."""
    mics, level_db, fault = health.fault.size, health.level_db, health.fault
    measure(spectra, levels)
    for m in range(mics):
        level_db[m] = 10 * math.log10(levels.mic_power[m] + 1e-30)
    middle_db = _middle(level_db, SILENT_DB, health.usual.level_db)
    if mics < 2 or middle_db <= SILENT_DB:
        return False
    usual_db = middle_db if math.isnan(health.usual.level_db) else health.usual.level_db
    health.usual.level_db = usual_db + health.step_s / USUAL_S * (middle_db - usual_db)
    _compare_neighbours(health, spectra, levels, 10 ** (-middle_db / 10))
    can_shelter = _find_wind(health)
    middle_db = _middle(health.calm_db, SILENT_DB, usual_db)
    others_alike = mics > 2 and _middle(health.likeness, -2.0, math.nan) > ALIKE_ABOVE
    for m in range(mics):
        margin_db, seems = (MARGIN_DB if fault[m] else 0.0) - _allowance_db(health, m), WELL
        for other in range(m):
            seems = COPY if levels.mic_power[other] == levels.mic_power[m] else seems
        if health.calm_db[m] < level_db[m]:
            seems = WIND if can_shelter else WELL
        elif level_db[m] < middle_db - QUIET_DB + margin_db:
            seems = DEAD
        elif level_db[m] > middle_db + LOUD_DB - margin_db:
            seems = LOUD
        elif others_alike and health.likeness[m] < UNLIKE_BELOW * (2 if fault[m] else 1):
            seems = UNLIKE
        health.contrary_s[m] = max(
            health.contrary_s[m] + (health.step_s if seems != fault[m] else -2 * health.step_s), 0.0
        )
        if health.contrary_s[m] > (RECOVER_S if fault[m] else FAIL_S):
            usable = seems in (WELL, COPY)
            if usable or levels.in_use.sum() > levels.in_use[m]:  # the last microphone always stays
                fault[m], levels.in_use[m], health.contrary_s[m] = seems, usable, 0
    return choose_references(health, levels)


@kernel
def count_distinct(health: Health) -> int:
    """How many microphones are in use and no copy of another. One side of a head is too small to count as more."""
    count = first_side = 0
    for rank, m in enumerate(health.nearest[0]):
        count += health.fault[m] == WELL
        first_side += health.fault[m] == WELL and 2 * rank < health.fault.size
    has_lost_a_side = health.on_a_head and health.fault.size <= MOST_ON_A_HEAD and first_side in (0, count)
    return min(count, 1) if has_lost_a_side else count
