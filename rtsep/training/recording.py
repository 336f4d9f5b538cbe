"""Run a scene through the real pipeline, in closed loop, and keep what the network saw and what it should do."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.fft
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor, nn

from rtsep.config import Config
from rtsep.dsp.method_frame import beamform
from rtsep.dsp.reverberation import LOW_BINS
from rtsep.dsp.windows import BINS, Timing, windows
from rtsep.lab.rooms import Signals
from rtsep.methods.learned.method import make_learned
from rtsep.methods.learned.network import Network
from rtsep.methods.models import Arrays
from rtsep.processor import Processor
from rtsep.training.network import MARGIN, State
from rtsep.training.scenes import Example
from rtsep.training.shaping import RATE_HZ, Rng

CLIP_FRAMES = 152


class Clip(NamedTuple):
    features: Tensor  # (frames, lines + 2 * MARGIN, inputs)
    state: State  # as the frames before left it
    ideal_mask: Tensor  # (frames, BINS)
    inputs: Tensor  # (frames, hops per frame, 2, 2, BINS) the beam, then the reference microphone
    wanted: Tensor  # (samples,) aligned with the overlap-add of `inputs`


def spectra_of(signals: Signals, timing: Timing) -> np.ndarray:
    """The spectra (channels, estimates, BINS) that the pipeline would estimate from."""
    padded = np.pad(signals, ((0, 0), (timing.size - timing.hop, 0)))
    frames = sliding_window_view(padded, timing.size, axis=1)[:, :: timing.hop * timing.hops_per_estimate]
    shifted = windows(timing)[0] * np.exp(-1j * np.pi * np.arange(timing.size) / timing.size)
    return scipy.fft.fft(frames * shifted.astype(np.complex64), overwrite_x=True)[..., :BINS]


def _state_of(network: Network) -> State:
    width, wide = len(network.by_band) - 1, network.wide_cell.size
    return (
        torch.tensor(network.wide[None, wide:-1]),
        torch.tensor(network.wide_cell[None]),
        torch.tensor(network.band[-width - 1 : -1].T),
        torch.tensor(network.band_cell.reshape(width, -1).T),
    )


def _ideal_mask(wanted: NDArray[np.complex64], heard: NDArray[np.float32]) -> Tensor:
    """From the references' wanted spectra (outputs, frames, BINS), and the heard ones (frames, outputs, 2, BINS)."""
    rest = (heard[:, :, 0] + 1j * heard[:, :, 1]).swapaxes(0, 1) - wanted
    wanted_power, rest_power = ((np.abs(part) ** 2).sum(0) for part in (wanted, rest))
    return torch.from_numpy(wanted_power / (wanted_power + rest_power + 1e-12)).half()


def record(example: Example, latency_ms: float, kind: str, weights: Arrays, rng: Rng) -> list[Clip]:
    """Clips are kept in half precision."""
    method = functools.partial(make_learned, weights={kind: weights})
    config = Config(**example.settings, latency_ms=latency_ms, method=method)
    processor = Processor(config, RATE_HZ, len(example.heard))
    engine, timing, learned = processor.engine, processor.layout.timing, processor.plug_ins.in_use(config)[0].state
    estimator = {"learned": learned.one_talker, "learned-everyone": learned.everyone, "learned-mono": learned.mono}[
        kind
    ]
    hop, hops, output = timing.hop, timing.hops_per_estimate, int(rng.integers(processor.outputs))
    audio, early = (
        np.ascontiguousarray(example.heard.T / np.float32(example.level)),
        example.early / np.float32(example.level),
    )
    wanted, wanted_spectra = (
        torch.from_numpy(np.pad(early[output], (timing.overlap - hop, 0))),
        spectra_of(early, timing),
    )
    beam, spectra = engine.pipeline.frame.weights[output : output + 1], engine.pipeline.analysis.spectra
    references, out = engine.pipeline.frame.references, np.zeros((hop, processor.outputs), np.float32)
    features = np.zeros((CLIP_FRAMES, *estimator.network.lines.shape), np.float32)
    inputs = np.zeros((CLIP_FRAMES, hops, 2, 2, BINS), np.float32)
    heard = np.zeros((CLIP_FRAMES, processor.outputs, 2, BINS), np.float32)
    late = engine.pipeline.reverberation.late
    length, clips = CLIP_FRAMES * hops * hop, []
    for index in range(len(audio) // length):
        state = _state_of(estimator.network)
        blocks = audio[index * length : (index + 1) * length].reshape(CLIP_FRAMES, hops, hop, -1)
        for frame in range(CLIP_FRAMES):
            for n in range(hops):
                engine.run(blocks[frame, n], out)
                inputs[frame, n, 1] = spectra[references[output]]
                spectra[:, :, :LOW_BINS] -= late
                beamform(beam, spectra, inputs[frame, n, :1])
                if n == 0:
                    features[frame], heard[frame] = estimator.network.lines, spectra[references]
        clip = Clip(
            features=nn.functional.pad(torch.from_numpy(features).half().transpose(1, 2), (0, 0, MARGIN, MARGIN)),
            state=state,
            ideal_mask=_ideal_mask(wanted_spectra[:, index * CLIP_FRAMES : (index + 1) * CLIP_FRAMES], heard),
            inputs=torch.from_numpy(inputs[:, :, 1:] if kind == "learned-mono" else inputs).clamp(-6e4, 6e4).half(),
            wanted=wanted[index * length : (index + 1) * length].clone(),
        )
        clips.append(clip)
    return clips
