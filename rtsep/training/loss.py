"""Render the network's gains to sound as the pipeline would, and score that sound."""

import functools

import numpy as np
import torch
from torch import Tensor, nn

from rtsep.dsp.windows import BINS, Timing, windows
from rtsep.methods.learned.network import DRY, GAIN, LARGEST_GAIN, MASK
from rtsep.training.shaping import RATE_HZ

WINDOW, HOP, SEGMENT = 400, 200, 30  # ESTOI's 25 ms frames and 384 ms segments
WEIGHTS = {"spectral": 4.0, "deleted": 1.2, "lost_db": 0.4, "estoi": 1.2, "error_db": 0.06, "mask": 0.4}
DEEPEST_DB = -30.0  # of error against the mixture, below which there is no more to gain
ALLOWED_DB, LOUD_SHARE = 5.0, 0.01  # that a voice may be turned down by, in frames with this share of its peak power


@functools.cache
def _synthesis(timing: Timing) -> Tensor:
    """From a flattened spectrum (2, BINS) to the windowed end of its frame."""
    phase = (
        2 * np.pi * np.outer(np.arange(BINS) + 0.5, np.arange(timing.size - timing.overlap, timing.size)) / timing.size
    )
    return torch.tensor(np.vstack([np.cos(phase), -np.sin(phase)]) * windows(timing)[1] * 2 / timing.size).float()


@functools.cache
def _third_octaves() -> Tensor:
    band = np.rint(3 * np.log2(np.maximum(np.fft.rfftfreq(512, 1 / RATE_HZ), 1) / 150))
    return torch.tensor(band[:, None] == np.arange(15)).float()


def _filtered(gain: Tensor, dry: Tensor, inputs: Tensor) -> Tensor:
    """Gains (clips, frames, BINS) on `inputs` (clips, frames, hops, 1 or 2, 2, BINS): the beam, and any microphone."""
    spectra = inputs[:, :, :, 0] * gain[:, :, None, None]
    return torch.addcmul(spectra, inputs[:, :, :, 1], dry[:, :, None, None]) if inputs.shape[3] > 1 else spectra


def _synthesised(spectra: Tensor, timing: Timing) -> Tensor:
    """(clips, frames, hops, 2, BINS) to (clips, samples)."""
    pieces = (spectra.flatten(3).flatten(1, 2) @ _synthesis(timing).to(spectra.dtype)).float()
    shifted = (nn.functional.pad(piece, (0, 0, n, -n)) for n, piece in enumerate(pieces.split(timing.hop, 2)))
    return functools.reduce(torch.add, shifted).flatten(1)


def _spectrum(sound: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Real part, imaginary part and power, scaled so that white noise of unit power has unit power."""
    window = torch.hann_window(WINDOW)
    spectrum = torch.fft.rfft(sound.unfold(1, WINDOW, HOP) * (window / window.norm()), 512)
    real, imag = (part.contiguous() for part in torch.view_as_real(spectrum).unbind(-1))
    return real, imag, real * real + imag * imag + 1e-7


def _estoi(power: Tensor, wanted_power: Tensor) -> Tensor:
    def patterns(power: Tensor) -> Tensor:
        segments = (power @ _third_octaves()).sqrt().unfold(1, SEGMENT, 3)
        for axis in (3, 2):
            segments = segments - segments.mean(axis, keepdim=True)
            segments = segments * (segments.square().sum(axis, keepdim=True) + 1e-6).rsqrt()
        return segments

    loudness = wanted_power.mean(2)
    speaking = (loudness > 3e-4 * loudness.amax(1, keepdim=True) + 1e-4).float().unfold(1, SEGMENT, 3)
    weights = speaking * speaking.mean(2, keepdim=True)
    return ((patterns(power) * patterns(wanted_power)).sum(2) * weights).sum() / (weights.sum() + 1)


def _lost_db(out: Tensor, heard: Tensor, ideal_mask: Tensor) -> Tensor:
    """How far a voice's frames are turned down, where it is the main sound. Spectra are (clips, frames, 2, BINS).

    The other terms would rather delete a lone voice that resembles a noise than keep a noise that resembles a voice.
    """
    power = heard.square().sum(2)
    voice, kept = (ideal_mask * power).sum(2), (ideal_mask * out.square().sum(2)).sum(2)
    weight = (voice / (power.sum(2) + 1e-9)).square() * (voice > LOUD_SHARE * voice.amax(1, keepdim=True))
    return (weight * (10 * ((voice + 1e-9) / (kept + 1e-4 * voice + 1e-9)).log10() - ALLOWED_DB).relu()).mean()


def losses(logits: Tensor, inputs: Tensor, ideal_mask: Tensor, wanted: Tensor, timing: Timing) -> dict[str, Tensor]:
    """Each term of the loss, and their weighted `total`. A scene's mixture has unit power."""
    settled = timing.overlap
    outputs = logits.unbind(2)
    spectra = _filtered(LARGEST_GAIN * outputs[GAIN].sigmoid(), outputs[DRY].sigmoid(), inputs)
    sound, wanted = _synthesised(spectra, timing)[:, settled:], wanted[:, settled:]
    (real, imag, power), (wanted_real, wanted_imag, wanted_power) = _spectrum(sound), _spectrum(wanted)
    root, wanted_root = power.sqrt().sqrt(), wanted_power.sqrt().sqrt()
    agreement = (real * wanted_real + imag * wanted_imag) / (root * wanted_root)
    complex_error = root * root + wanted_root * wanted_root - 2 * agreement
    terms = {
        "spectral": 0.7 * (root - wanted_root).square().mean() + 0.3 * complex_error.mean(),
        "deleted": (wanted_root - root).relu().square().mean(),  # so that, when unsure, it lets the sound through
        "lost_db": _lost_db(spectra[:, :, 0].float(), inputs[:, :, 0, -1].float(), ideal_mask.float()),
        "estoi": 1 - _estoi(power, wanted_power),
        "error_db": 10 * ((sound - wanted).square().mean(1) + 10 ** (DEEPEST_DB / 10)).log10().mean(),
        "mask": nn.functional.binary_cross_entropy_with_logits(outputs[MASK].float(), ideal_mask.float()),
    }
    return terms | {"total": torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum()}
