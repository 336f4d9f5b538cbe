"""Make sense of channels that no array describes. They may be microphones side by side, one signal twice, or empty.

They may also be tracks that share no sound, such as the two ends of a call. Since the output stands for one channel,
any that carries what that one lacks is added to it.
"""

from typing import NamedTuple

from rtsep.dsp.health import COPY, DEAD, WELL, Health, choose_references, measure
from rtsep.dsp.levels import Levels
from rtsep.runtime.jit import Real1, Real3, kernel, zeros
from rtsep.runtime.lanes import LANES, norm, span, splat, total

SEPARATE_DB = 18.0  # over the reference: no sound in a room is so much louder at one of two close microphones
SEPARATE_S, FORGET_S = 0.02, 600.0  # for which that must be so, and after which it no longer counts
ABSENT_S = 5.0  # a channel that was as much quieter does not hear this sound, and is left out for so long
LOWEST_BIN = 16  # below 500 Hz, wind and handling can differ by as much


class Channels(NamedTuple):
    step_s: float
    speech_power: Real1  # (mics,) scratch
    louder_s: Real1  # (mics,) for how long each has now been far louder than the reference
    joined_s: Real1  # (mics,) for how much longer each is added to it
    absent_s: Real1  # (mics,) and for how much longer each is left out


def make_channels(mics: int, step_s: float) -> Channels:
    return Channels(
        step_s=step_s, speech_power=zeros(mics), louder_s=zeros(mics), joined_s=zeros(mics), absent_s=zeros(mics)
    )


@kernel
def examine_channels(channels: Channels, health: Health, spectra: Real3, levels: Levels) -> bool:
    """As `health.examine`, but levels prove no fault here: a channel is left out only while it lacks the sound."""
    mics, power = health.fault.size, channels.speech_power
    measure(spectra, levels)
    if not levels.mic_power.sum():
        return False
    for m in range(mics):
        summed = splat(0.0)
        for start in range(LOWEST_BIN, levels.power.size, LANES):
            summed += norm(spectra[m, :, span(start)])
        power[m] = total(summed)
        is_empty = not levels.mic_power[m] and (health.fault[m] == DEAD or not levels.running.frames)
        health.fault[m] = DEAD if is_empty else WELL
        for other in range(m):
            health.fault[m] = COPY if levels.mic_power[m] == levels.mic_power[other] > 0 else health.fault[m]
        levels.in_use[m] = not is_empty
    for m in range(mics if levels.references.size == 1 else 0):
        is_louder = power[m] > 10 ** (SEPARATE_DB / 10) * power[health.home_references[0]] and health.fault[m] == WELL
        channels.louder_s[m] = channels.louder_s[m] + channels.step_s if is_louder else 0
        is_separate = channels.louder_s[m] >= SEPARATE_S
        channels.joined_s[m] = FORGET_S if is_separate else max(channels.joined_s[m] - channels.step_s, 0.0)
        is_quieter = power[health.home_references[0]] > 10 ** (SEPARATE_DB / 10) * power[m]
        channels.absent_s[m] = ABSENT_S if is_quieter else max(channels.absent_s[m] - channels.step_s, 0.0)
        if channels.absent_s[m]:
            health.fault[m], levels.in_use[m] = DEAD, 0
    return choose_references(health, levels)


@kernel
def join_channels(channels: Channels, reference: int, spectra: Real3) -> None:
    """Add the separate tracks to the reference, in the mixture and in each of its known parts."""
    mics = channels.joined_s.size
    for m in range(mics):
        for part in range(0, len(spectra) if channels.joined_s[m] and m != reference else 0, mics):
            for start in range(0, spectra.shape[2], LANES):
                spectra[part + reference, :, span(start)] += spectra[part + m, :, span(start)]
