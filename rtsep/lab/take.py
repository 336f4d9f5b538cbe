"""A few seconds of an array's sound, cut down to what a diagnosis needs as it is read."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from rtsep.arrays.heads import Floats
from rtsep.assembly.build import RATES_HZ
from rtsep.files.sources import open_source
from rtsep.parsing.values import whole
from rtsep.processor import Audio, pieces

LONGEST_S = 30.0
RATE_HZ = 16_000  # at most: nothing above 7 kHz is examined
BLOCKS_PER_S = 10
PEAK_SHARE = 0.9999


class Take(NamedTuple):
    audio: Audio
    rate_hz: int
    clipped_share: Floats  # of each channel's own samples, that lie at its peak as does the one before
    is_finite: NDArray[np.bool_]  # of each channel; other samples count as silence


def _take(blocks: Iterable[Audio], rate_hz: int, channels: int) -> Take:
    kept_hz, nothing = min(rate_hz, RATE_HZ), np.zeros((0, channels), np.float32)
    resampler, kept, frames = soxr.ResampleStream(rate_hz, kept_hz, channels), [], 0
    peak, clipped, is_finite = np.zeros(channels), np.zeros(channels), np.ones(channels, bool)
    for block in blocks:
        is_finite &= np.isfinite(block).all(0)
        block = np.nan_to_num(block, posinf=0, neginf=0)
        sizes = np.abs(block)
        clipped[PEAK_SHARE * sizes.max(0, initial=0) > peak] = 0
        peak = np.maximum(peak, sizes.max(0, initial=0))
        at_peak = sizes >= PEAK_SHARE * peak
        clipped += (at_peak[1:] & at_peak[:-1]).sum(0)
        frames += len(block)
        kept.append(block if kept_hz == rate_hz else resampler.resample_chunk(block))
    audio = np.concatenate([*kept, resampler.resample_chunk(nothing, last=True)])
    return Take(audio, kept_hz, clipped / max(frames, 1), is_finite)


def take_of(audio: Audio, rate_hz: int) -> Take:
    return _take(pieces(audio, rate_hz // BLOCKS_PER_S), rate_hz, audio.shape[1])


def opening_of(paths: Sequence[Path]) -> Take:
    with open_source(paths) as source:
        blocks = itertools.islice(source.blocks(source.rate_hz // BLOCKS_PER_S), round(LONGEST_S * BLOCKS_PER_S))
        return _take(blocks, whole("The sample rate", source.rate_hz, *RATES_HZ), source.channels)
