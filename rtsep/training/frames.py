"""Training frames for the RVM and the GMM, from the kernels that run them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rtsep.config import FILE_LATENCY_MS, Config
from rtsep.dsp.pipeline import Pipeline
from rtsep.dsp.windows import BINS, plan
from rtsep.lab.acoustics import rms
from rtsep.methods.weiss_ellis.bands import triangles
from rtsep.methods.weiss_ellis.features import describe, make_context
from rtsep.methods.weiss_ellis.reconstruct import make_speech_level, observe
from rtsep.processor import Processor, pieces
from rtsep.runtime.jit import aligned
from rtsep.training.shaping import RATE_HZ, Rng, Sound
from rtsep.training.sounds import Sounds, joined

CLIP_S, SETTLE_FRAMES = 4, 60
SNRS_DB = (-5, 10)
FRAMES_PER_CLIP = 16
MOST_GMM_FRAMES = 100_000
TIMING = plan(RATE_HZ, FILE_LATENCY_MS)

Frames = NDArray[np.float32]


def hops(*parts: Sound) -> Iterator[Pipeline]:
    """The pipeline after each hop of the parts' sum. The parts' own spectra follow the mixture's."""
    processor = Processor(Config(method="bypass"), RATE_HZ, parts=1 + len(parts))
    for block in pieces(np.stack([np.sum(parts, axis=0), *parts], axis=1), processor.layout.timing.hop):
        processor.process(block)
        yield processor.engine.pipeline


def labelled_frames(speech: Sound, noise: Sound) -> tuple[Frames, Frames]:
    """Features (frames, FEATURES), and each band's power (frames, speech and noise, BANDS)."""
    context, features, spectra = make_context(TIMING.frequency_hz, TIMING.step_s), [], []
    for pipeline in hops(speech, noise):
        describe(context, pipeline.frame.power)
        features.append(context.stacked.copy())
        spectra.append(pipeline.analysis.spectra[1:].copy())
    return np.array(features), (np.square(spectra).sum(2) @ triangles(TIMING.frequency_hz).T).astype(np.float32)


def at_snr(speech: Sound, noise: Sound, snr_db: float) -> Sound:
    return noise * np.float32(rms(speech) / rms(noise) * 10 ** (-snr_db / 20))


def rvm_frames(sounds: Sounds, rng: Rng, count: int) -> tuple[Frames, NDArray[np.bool_]]:
    """Features, and whether speech dominates each band. Half the noise is the user's, and half any kind."""
    rows = []
    for index in range(-(-count // FRAMES_PER_CLIP)):
        speech = sounds.speech(rng, CLIP_S * RATE_HZ)
        noise = (sounds.noise if index % 2 else sounds.recorded)(rng, speech.size)
        features, powers = labelled_frames(speech, at_snr(speech, noise, rng.uniform(*SNRS_DB)))
        chosen = rng.choice(np.arange(SETTLE_FRAMES, len(features)), FRAMES_PER_CLIP, replace=False)
        rows.append((features[chosen], powers[chosen, 0] > powers[chosen, 1]))
    return np.concatenate([row[0] for row in rows]), np.concatenate([row[1] for row in rows])


def clean_frames(speech: Sound) -> Frames:
    """Log spectra (frames, BINS) against the speech level."""
    level, everything = make_speech_level(TIMING.frequency_hz, TIMING.step_s), aligned(np.ones(BINS))
    frames = []
    for pipeline in hops(speech):
        if pipeline.frame.now.scale:
            observe(level, pipeline.frame.power, everything)
            frames.append(level.observed.copy())
    return np.reshape(frames, (-1, BINS)).astype(np.float32)


def gmm_frames(speakers: Sequence[Sequence[Path]], rng: Rng) -> Frames:
    """Every other frame of up to half an hour of speech, shared evenly among the speakers."""
    share = max(2 * MOST_GMM_FRAMES * RATE_HZ // 125 // len(speakers), CLIP_S * RATE_HZ)
    chosen = (speakers[index] for index in rng.permutation(len(speakers))[: MOST_GMM_FRAMES // (CLIP_S * 125 // 2)])
    return np.concatenate([clean_frames(joined(files, share))[::2] for files in chosen])
