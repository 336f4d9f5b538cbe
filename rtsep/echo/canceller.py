"""Take the echo out of each hop's samples, before anything else hears them.

It adapts on blocks of 16 ms, but filters each part of a block as it comes, so it adds no delay. It does nothing until
the playback has been found in the microphone, and nothing while the playback is silent.
"""

import math
from typing import NamedTuple

import numpy as np

from rtsep.dsp.health import Rotation
from rtsep.dsp.method_frame import MethodFrame
from rtsep.dsp.stft import LOUDEST, Analysis, analyse, make_analysis
from rtsep.dsp.windows import Timing, windows
from rtsep.echo.delay import LATE_BLOCKS, DelayFinder, find_delay, make_delay_finder
from rtsep.echo.loudspeaker import (
    Loudspeaker,
    follow_delay,
    follow_distortion,
    make_loudspeaker,
    next_block,
    raise_peak,
    sound_out,
    start_at,
)
from rtsep.echo.paths import PARTITIONS, Paths, adapt, begin_block, forget, make_paths, predict, take_in
from rtsep.runtime.jit import Real1, Real2, Whole1, aligned, decay_per_step, inline, kernel, zeros
from rtsep.runtime.lanes import LANES, span
from rtsep.runtime.records import Record

FOUND_CLARITY, LOST_CLARITY = 8.0, 5.5
REACH_S = 0.05  # a peak that moves later than this after the paths' start is another echo, and they start again
LONGEST_BLOCKS = LATE_BLOCKS + 1  # of delay
RINGING_BLOCKS = LONGEST_BLOCKS + PARTITIONS + 2  # for which playback can still be heard
SILENT_SHARE = 3e-4  # of the playback's peak
FIT_S, HARM_S = 0.06, 0.15  # memories of how well the echo fits each microphone, and of what taking it out does
HARMFUL = 1.3  # the error's power over the microphones', at which no path at all would be better
LARGEST_ECHO = 2.0  # against the microphone, in any hop


class Status(Record):
    filled: int = 0  # samples of this block
    silent_blocks: int = RINGING_BLOCKS  # of playback, in a row
    found: bool = False
    heard_energy: float = 0.0  # running sums over the microphones
    error_energy: float = 0.0


class EchoCanceller(NamedTuple):
    fit_memory: float  # a sample
    harm_memory: float  # a block
    slots: int  # of the capture channels, if they may rotate
    last_part: int  # column at which the last of any known parts starts, which is taken to hold the echo; else 0
    reference: int  # microphone
    playback_columns: Whole1
    columns: Whole1  # (mics,) the pipeline's own, as is the rotation
    rotation: Rotation
    finder: DelayFinder
    speaker: Loudspeaker
    paths: Paths
    heard: Real2  # (mics, 2 * block) the last block and this one
    errors: Real2  # (mics, block)
    echoes: Real2
    overlap: Real1  # (mics,) running sums: the microphone times its echo
    energy: Real1  # and the echo's square
    share: Real1  # (mics,) of the echo that is being taken out
    removed: Real2  # (hop, 1) from the reference microphone
    analysis: Analysis  # of that
    now: Status


def make_echo_canceller(
    timing: Timing, playback: list[int], columns: Whole1, rotation: Rotation, slots: int, last_part: int, reference: int
) -> EchoCanceller:
    mics, block = columns.size, timing.size // 2
    block_s = block / timing.rate_hz
    return EchoCanceller(
        fit_memory=decay_per_step(1 / timing.rate_hz, FIT_S),
        harm_memory=decay_per_step(block_s, HARM_S),
        slots=slots,
        last_part=last_part,
        reference=reference,
        playback_columns=aligned(playback, np.int64),
        columns=columns,
        rotation=rotation,
        finder=make_delay_finder(block, block_s),
        speaker=make_loudspeaker(len(playback), block, RINGING_BLOCKS + 1, timing.rate_hz),
        paths=make_paths(mics, len(playback), block, block_s),
        heard=zeros(mics, 2 * block),
        errors=zeros(mics, block),
        echoes=zeros(mics, block),
        overlap=zeros(mics),
        energy=zeros(mics),
        share=zeros(mics),
        removed=zeros(timing.hop, 1),
        analysis=make_analysis(windows(timing)[0], timing.hop, timing.rate_hz, [0], np.ones(1)),
        now=Status(),
    )


@inline
def _finite(value: float) -> float:
    return value if abs(value) < LOUDEST else 0.0


@inline
def is_cancelling(now: Status) -> bool:
    return now.found and now.silent_blocks < RINGING_BLOCKS


@kernel
def _take_playback(state: EchoCanceller, rows: Real2) -> None:
    speaker, peak = state.speaker, 0.0
    start = speaker.history.shape[1] - state.errors.shape[1] + state.now.filled
    for channel in range(state.playback_columns.size):
        column = state.playback_columns[channel]
        column = (column + state.rotation.shift) % state.slots if state.slots else column
        for n in range(len(rows)):
            speaker.history[channel, start + n] = _finite(rows[n, column])
            peak = max(peak, abs(speaker.history[channel, start + n]))
    raise_peak(speaker.now, peak)
    if peak > SILENT_SHARE * speaker.now.peak:
        state.now.silent_blocks = 0


@kernel
def _subtract(state: EchoCanceller, m: int, rows: Real2, removed: Real2) -> None:
    """Take out as much of the predicted echo as fits the microphone, so that a wrong path cannot add sound."""
    first, count, block = state.now.filled, len(rows), state.errors.shape[1]
    heard, echo = state.heard[m, block + first :], state.paths.samples[block + first :]
    overlap = energy = heard_energy = np.float32(0)
    for n in range(count):
        state.echoes[m, first + n], state.errors[m, first + n] = echo[n], heard[n] - echo[n]
        overlap += heard[n] * echo[n]
        energy += echo[n] * echo[n]
        heard_energy += heard[n] * heard[n]
    memory = state.fit_memory**count
    state.overlap[m] = memory * state.overlap[m] + overlap
    state.energy[m] = memory * state.energy[m] + energy
    fit = state.overlap[m] / (state.energy[m] + 1e-30)  # below a half, taking all of it out would add power
    largest = LARGEST_ECHO * math.sqrt(heard_energy / (energy + 1e-30))
    before, share = min(state.share[m], largest), min(max(2 * fit - 0.5, 0.0), 1.0, largest)
    state.share[m] = share
    for n in range(count):
        taken = (before + (share - before) * (n + 1) / count) * echo[n]
        rows[n, state.columns[m]] -= taken
        if state.last_part:
            rows[n, state.last_part + state.columns[m]] -= taken
        if m == state.reference:
            removed[n, 0] = taken


@kernel
def _start(state: EchoCanceller) -> None:
    """On an echo that has just been found. The playback's past is read again at its delay."""
    speaker, paths, block = state.speaker, state.paths, state.errors.shape[1]
    start_at(speaker, state.finder.peak.lag)
    forget(paths)
    for blocks_ago in range(PARTITIONS, -1, -1):
        next_block(speaker.sound, block)
        sound_out(speaker, blocks_ago, 0, block)
        paths.now.blocks += 1
        take_in(paths, speaker.sound, paths.played)
    paths.cubes[:] = 0
    state.now.found = True


@kernel
def _learn(state: EchoCanceller) -> None:
    now, speaker, paths, block = state.now, state.speaker, state.paths, state.errors.shape[1]
    heard_energy = error_energy = np.float32(0)
    for m in range(len(state.errors)):
        for n in range(block):
            heard_energy += state.heard[m, block + n] ** 2
            error_energy += state.errors[m, n] ** 2
    now.heard_energy = state.harm_memory * now.heard_energy + float(heard_energy)
    now.error_energy = state.harm_memory * now.error_energy + float(error_energy)
    if not now.error_energy <= HARMFUL * now.heard_energy:
        forget(paths)
        now.error_energy = now.heard_energy
        state.overlap[:] = 0
        state.energy[:] = 0
        return
    take_in(paths, speaker.cubes, paths.cubes)
    adapt(paths, state.errors, state.echoes, state.reference)
    follow_delay(speaker, paths.now.timing_evidence, paths.now.timing_information, 1.0 * LONGEST_BLOCKS * block)
    follow_distortion(speaker.now, paths.now.cubic_evidence, paths.now.cubic_information)


@kernel
def _end_block(state: EchoCanceller) -> None:
    now, speaker, peak, block = state.now, state.speaker, state.finder.peak, state.errors.shape[1]
    if now.found:
        _learn(state)
    if now.silent_blocks <= LATE_BLOCKS:
        find_delay(state.finder, speaker.history, state.heard[state.reference : state.reference + 1])
        is_clear, later = peak.clarity > FOUND_CLARITY, peak.lag - speaker.now.delay
        if is_clear and peak.lag >= 0 and not (now.found and 0 <= later < REACH_S * speaker.rate_hz):
            _start(state)
        elif (is_clear and peak.lag < 0) or (peak.clarity < LOST_CLARITY and not state.share.sum()):
            now.found = False
    for signals in (speaker.history, speaker.sound, speaker.cubes, state.heard):
        next_block(signals, block)
    if now.found:
        begin_block(state.paths)
    now.silent_blocks += 1


@kernel
def _cancel_part(state: EchoCanceller, rows: Real2, removed: Real2) -> None:
    """`rows` all lie within this block."""
    now, block = state.now, state.errors.shape[1]
    _take_playback(state, rows)
    if now.silent_blocks < RINGING_BLOCKS:
        for m in range(state.columns.size):
            for n in range(len(rows)):
                state.heard[m, block + now.filled + n] = _finite(rows[n, state.columns[m]])
        if now.found:
            sound_out(state.speaker, 0, now.filled, now.filled + len(rows))
            take_in(state.paths, state.speaker.sound, state.paths.played)
            for m in range(state.columns.size):
                predict(state.paths, m)
                _subtract(state, m, rows, removed)
        if now.filled + len(rows) == block:
            _end_block(state)
    now.filled = (now.filled + len(rows)) % block


@kernel
def cancel_echo(state: EchoCanceller, hop_in: Real2) -> None:
    """In place."""
    state.removed[:] = 0
    done = 0
    while done < len(hop_in):
        end = min(done + state.errors.shape[1] - state.now.filled, len(hop_in))
        _cancel_part(state, hop_in[done:end], state.removed[done:end])
        done = end
    if is_cancelling(state.now):
        analyse(state.analysis, state.removed, False)


@kernel
def show_echo(state: EchoCanceller, frame: MethodFrame) -> None:
    """Tell the method what was taken out, so that it can remove what is left."""
    frame.now.has_echo = is_cancelling(state.now)
    for start in range(0, frame.echo.shape[1] if frame.now.has_echo else 0, LANES):
        frame.echo[:, span(start)] = state.analysis.spectra[0, :, span(start)] * frame.now.scale
