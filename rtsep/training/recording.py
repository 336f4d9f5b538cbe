"""Run a scene through the real pipeline, in closed loop, and keep what the network saw and what it should do."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.fft
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

from rtsep.config import Config
from rtsep.dsp.method_frame import beamform
from rtsep.dsp.reverberation import LOW_BINS
from rtsep.dsp.windows import BINS, STEP_MS, Timing, plan, windows
from rtsep.lab.rooms import Signals
from rtsep.methods.learned.method import INPUTS, make_learned
from rtsep.methods.learned.network import Size, shapes_for, size_of
from rtsep.methods.models import Arrays
from rtsep.processor import Processor
from rtsep.training.network import MARGIN
from rtsep.training.scenes import SECONDS, Example
from rtsep.training.shaping import RATE_HZ, Rng

CLIP_FRAMES = 152


class Clips(NamedTuple):
    """The first axis of each is the clips."""

    features: Tensor  # (frames, lines + 2 * MARGIN, inputs)
    ideal_mask: Tensor  # (frames, BINS)
    inputs: Tensor  # (frames, hops per frame, 2, 2, BINS) the beam, then the reference microphone
    wanted: Tensor  # (samples,) aligned with the overlap-add of `inputs`


def scene_bytes(kind: str, lines: int, latency_ms: float) -> int:
    """About what a recorded scene takes."""
    timing, signals = plan(RATE_HZ, latency_ms), 1 if kind == "learned-mono" else 2
    halves = (lines + 2 * MARGIN) * INPUTS[kind] + BINS + timing.hops_per_estimate * 2 * (signals * BINS + timing.hop)
    return 2 * halves * CLIP_FRAMES * (int(SECONDS / timing.step_s / CLIP_FRAMES) + 1)


def spectra_of(signals: Signals, timing: Timing) -> np.ndarray:
    """The spectra (channels, estimates, BINS) that the pipeline would estimate from."""
    padded = np.pad(signals, ((0, 0), (timing.size - timing.hop, 0)))
    frames = sliding_window_view(padded, timing.size, axis=1)[:, :: timing.hop * timing.hops_per_estimate]
    shifted = windows(timing)[0] * np.exp(-1j * np.pi * np.arange(timing.size) / timing.size)
    return scipy.fft.fft(frames * shifted.astype(np.complex64), overwrite_x=True)[..., :BINS]


def _ideal_mask(wanted: NDArray[np.complex64], heard: NDArray[np.float32]) -> Tensor:
    """From the references' wanted spectra (outputs, frames, BINS), and the heard ones (frames, outputs, 2, BINS)."""
    rest = (heard[:, :, 0] + 1j * heard[:, :, 1]).swapaxes(0, 1) - wanted
    wanted_power, rest_power = ((np.abs(part) ** 2).sum(0) for part in (wanted, rest))
    return torch.from_numpy(wanted_power / (wanted_power + rest_power + 1e-12)).half()


def _record(example: Example, latency_ms: float, kind: str, weights: Arrays, rng: Rng) -> Clips:
    method = functools.partial(make_learned, weights={kind: weights})
    config = Config(**example.settings, latency_ms=latency_ms, method=method)
    processor = Processor(config, RATE_HZ, len(example.heard))
    engine, timing, learned = processor.engine, processor.layout.timing, processor.plug_ins.in_use(config)[0].state
    estimators = {"learned": learned.one_talker, "learned-everyone": learned.everyone, "learned-mono": learned.mono}
    lines, is_mono = estimators[kind].network.lines, kind == "learned-mono"
    hop, hops, output = timing.hop, timing.hops_per_estimate, int(rng.integers(processor.outputs))
    frames = example.heard.shape[1] // (CLIP_FRAMES * hops * hop) * CLIP_FRAMES
    samples, level = frames * hops * hop, np.float32(example.level)
    audio, early = np.ascontiguousarray(example.heard[:, :samples].T / level), example.early[:, :samples] / level
    beam, spectra = engine.pipeline.frame.weights[output : output + 1], engine.pipeline.analysis.spectra
    references, late = engine.pipeline.frame.references, engine.pipeline.reverberation.late

    out = np.zeros((hop, processor.outputs), np.float32)
    features = np.zeros((frames, lines.shape[1] + 2 * MARGIN, len(lines)), np.float32)
    inputs = np.zeros((frames, hops, 1 if is_mono else 2, 2, BINS), np.float32)
    heard = np.zeros((frames, processor.outputs, 2, BINS), np.float32)
    for frame, blocks in enumerate(audio.reshape(frames, hops, hop, -1)):
        for n, block in enumerate(blocks):
            engine.run(block, out)
            inputs[frame, n, -1] = spectra[references[output]]
            if not is_mono:
                spectra[:, :, :LOW_BINS] -= late
                beamform(beam, spectra, inputs[frame, n, :1])
            if n == 0:
                features[frame, MARGIN:-MARGIN], heard[frame] = lines.T, spectra[references]

    wanted = np.pad(early[output], (timing.overlap - hop, 0))[:samples]
    return Clips(
        features=torch.from_numpy(features).half().unflatten(0, (-1, CLIP_FRAMES)),
        ideal_mask=_ideal_mask(spectra_of(early, timing), heard).unflatten(0, (-1, CLIP_FRAMES)),
        inputs=torch.from_numpy(inputs).clamp_(-6e4, 6e4).half().unflatten(0, (-1, CLIP_FRAMES)),
        wanted=torch.from_numpy(wanted).view(frames // CLIP_FRAMES, -1),
    )


def record_scene(example: Example, latency_ms: float, kind: str, weights: Arrays, rng: Rng) -> Clips:
    """The scene's clips in order, and then one that starts afresh in the middle of a word."""
    if kind == "learned-mono":  # one microphone's features do not depend on the network, so the smallest will do
        smallest = Size(lines=size_of(weights).lines, channels=8, width=8, context=8, wide=64, depth=1)
        weights = {name: np.zeros(shape, np.float32) for name, shape in shapes_for(INPUTS[kind], smallest).items()}
    takes = [example, example.from_mid_word(rng, CLIP_FRAMES * STEP_MS * RATE_HZ // 1000)]
    recorded = [_record(take, latency_ms, kind, weights, rng) for take in takes]
    return Clips(*map(torch.cat, zip(*recorded, strict=True)))
