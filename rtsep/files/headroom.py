"""A float file may peak above full scale. Turned down as a whole, it keeps the waveform that a limiter would crush."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rtsep.assembly.build import array_for
from rtsep.config import Config
from rtsep.dsp.stft import LOUDEST
from rtsep.files import pcm
from rtsep.files.audio import BLOCK_FRAMES
from rtsep.files.source import Source
from rtsep.files.sources import open_source
from rtsep.hearing.fitting import is_calibrated

log = logging.getLogger(__name__)


def _peak(source: Source, channels: Sequence[int]) -> float:
    """Samples beyond any sound are glitches, and must not silence the rest."""
    peak = 0.0
    for block in source.blocks(BLOCK_FRAMES):
        if not -1 <= block.min() <= block.max() <= 1:
            sizes = np.abs(block[:, channels])
            peak = max(peak, float(sizes.max(where=sizes <= LOUDEST, initial=0)))
    return peak


def _headroom_gain(paths: Sequence[Path], source: Source, config: Config) -> float:
    """What brings the microphones' peak to the ceiling, if it is above full scale. A hearing aid needs true levels."""
    if source.is_pipe or source.subtype not in ("FLOAT", "DOUBLE") or config.is_fitted or is_calibrated(config):
        return 1.0
    with open_source(paths) as again:
        peak = _peak(again, array_for(config, source.channels).channels)
    peak_db = 20 * math.log10(max(peak, 1.0))
    down_db = math.ceil(10 * (peak_db + min(config.volume_db, 0) - config.ceiling_db) + 0.1) / 10
    if peak <= 1 or down_db <= 0:
        return 1.0
    log.warning("%s peaks %.1f dB above full scale, so it was turned down by %.1f dB.", source.name, peak_db, down_db)
    return 10 ** (-down_db / 20)


def _scaled(source: Source, gain: float) -> Source:
    return dataclasses.replace(
        source, blocks=lambda length: (block * np.float32(gain) for block in source.blocks(length))
    )


class Input:
    """The channels of one recording, with headroom. Its peak is sought when it is first opened."""

    def __init__(
        self, paths: Sequence[Path], config: Config, raw: pcm.Format | None = None, as_recorded: bool = False
    ) -> None:
        self.paths, self._config, self._raw = paths, config, raw
        self._gain = 1.0 if as_recorded else None

    @contextlib.contextmanager
    def open(self) -> Iterator[Source]:
        with open_source(self.paths, self._raw) as source:
            if self._gain is None:
                self._gain = _headroom_gain(self.paths, source, self._config)
            yield source if self._gain == 1 else _scaled(source, self._gain)
