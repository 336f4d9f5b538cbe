"""Run a scene through the real pipeline, in closed loop, and keep what the network saw and what it should do."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.fft
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from rtsep.arrays.layout import Layout
from rtsep.config import Config
from rtsep.dsp.method_frame import beamform
from rtsep.dsp.windows import BINS, Timing, windows
from rtsep.lab.acoustics import rms
from rtsep.lab.rooms import Signals
from rtsep.methods.learned.method import make_learned
from rtsep.methods.learned.network import BANDS
from rtsep.methods.models import Arrays
from rtsep.processor import Processor
from rtsep.training.network import MARGIN, State
from rtsep.training.scenes import Example
from rtsep.training.sounds import RATE_HZ, Rng

CLIP_FRAMES = 152


class Clip(NamedTuple):
    features: Tensor  # (frames, BINS + 2 * MARGIN, inputs)
    state: State  # as the frames before left it
    ideal_mask: Tensor  # (frames, BINS)
    inputs: Tensor  # (frames, hops per frame, 2, 2, BINS) the beam, then the reference microphone
    wanted: Tensor  # (samples,) aligned with the overlap-add of `inputs`


def _spectra(signals: Signals, timing: Timing) -> np.ndarray:
    """The spectra (channels, estimates, BINS) that the pipeline would estimate from."""
    padded = np.pad(signals, ((0, 0), (timing.size - timing.hop, 0)))
    frames = sliding_window_view(padded, timing.size, axis=1)[:, :: timing.hop * timing.hops_per_estimate]
    shifted = windows(timing)[0] * np.exp(-1j * np.pi * np.arange(timing.size) / timing.size)
    return scipy.fft.fft(frames * shifted.astype(np.complex64), overwrite_x=True)[..., :BINS]


def _ideal_mask(example: Example, layout: Layout, scale: float) -> Tensor:
    parts = example.early, example.mixture[layout.references] - example.early
    wanted, rest = ((np.abs(_spectra(part * np.float32(scale), layout.timing)) ** 2).sum(0) for part in parts)
    return torch.from_numpy(wanted / (wanted + rest + 1e-12))


def record(example: Example, latency_ms: float, kind: str, weights: Arrays, rng: Rng, dtype: torch.dtype) -> list[Clip]:
    width_deg = 15 if rng.random() < 0.8 else rng.uniform(11, 22)
    config = Config(
        array=example.array,
        azimuth_deg=example.azimuth_deg,
        width_deg=width_deg,
        latency_ms=latency_ms,
        binaural=example.binaural,
        method=functools.partial(make_learned, weights={kind: weights}),
    )
    processor = Processor(config, RATE_HZ)
    layout, engine, learned = processor.layout, processor.engine, processor.plug_ins.in_use(config)[0].state
    pipeline, timing, estimator = engine.pipeline, layout.timing, learned.array if kind == "learned" else learned.mono
    network, hop, hops = estimator.network, timing.hop, timing.hops_per_estimate
    output = int(rng.integers(len(layout.references)))
    scale = 1 / rms(example.mixture[layout.references])
    audio = np.zeros((example.mixture.shape[1], layout.array.width), np.float32)
    audio[:, layout.array.channels] = example.mixture.T * np.float32(scale)
    wanted = torch.from_numpy(np.pad(example.early[output] * np.float32(scale), (timing.overlap - hop, 0)))
    ideal_mask, out = _ideal_mask(example, layout, scale), np.zeros((hop, len(layout.references)), np.float32)
    beam_weights, spectra = pipeline.frame.weights[output : output + 1], pipeline.analysis.spectra
    reference = spectra[layout.references[output]]
    features = np.zeros((CLIP_FRAMES, *estimator.features.shape), np.float32)
    inputs = np.zeros((CLIP_FRAMES, hops, 2, 2, BINS), np.float32)
    width, wide, length = len(network.by_band) - 1, network.wide_cell.size, CLIP_FRAMES * hops * hop
    clips = []
    for index in range(len(audio) // length):
        held = (
            network.wide[None, wide:-1],
            network.wide_cell[None],
            network.band[-width - 1 : -1].T,
            network.band_cell.reshape(-1, BANDS).T,
        )
        state = tuple(torch.tensor(part, dtype=dtype) for part in held)
        blocks = audio[index * length : (index + 1) * length].reshape(CLIP_FRAMES, hops, hop, -1)
        for frame in range(CLIP_FRAMES):
            for n in range(hops):
                engine.run(blocks[frame, n], out)
                beamform(beam_weights, spectra, inputs[frame, n, :1])
                inputs[frame, n, 1] = reference
            features[frame] = estimator.features
        padded = torch.zeros(CLIP_FRAMES, BINS + 2 * MARGIN, features.shape[1], dtype=dtype)
        padded[:, MARGIN:-MARGIN] = torch.from_numpy(features.transpose(0, 2, 1).copy())
        heard = inputs if kind == "learned" else inputs[:, :, 1:]
        clips.append(
            Clip(
                padded, state, ideal_mask[index * CLIP_FRAMES : (index + 1) * CLIP_FRAMES].half(),
                torch.tensor(heard, dtype=dtype), wanted[index * length : (index + 1) * length],
            )
        )  # fmt: skip
    return clips
