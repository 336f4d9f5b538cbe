"""Train the small speech detector of dsp/speech.py, on the conversations that the network for everyone learns from."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from rtsep.config import Config
from rtsep.dsp.speech import BAND_BINS, BANDS, CELLS, EVERY, INPUTS, WIDTH, describe_speech
from rtsep.methods.models import Arrays
from rtsep.processor import Processor
from rtsep.training.recording import spectra_of
from rtsep.training.scenes import Example, World, everyone_example
from rtsep.training.shaping import RATE_HZ, Rng, by_chance

LATENCIES_MS = {32: 0.5, 8: 0.3, 5: 0.2}
STEPS_PER_SCENE, BATCH, CLIP_FRAMES = 4, 32, 200
LEARNING_RATE = 4e-3


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.describe, self.lstm, self.head = nn.Linear(INPUTS, WIDTH), nn.LSTM(WIDTH, CELLS), nn.Linear(CELLS, BANDS)

    def forward(self, inputs: Tensor) -> Tensor:
        """(frames, clips, INPUTS) to logits (frames, clips, BANDS)."""
        return self.head(self.lstm(self.describe(inputs).relu())[0])

    def export(self) -> Arrays:
        lstm = self.lstm
        rows = {
            "describe": [self.describe.weight.T, self.describe.bias[None]],
            "gates": [lstm.weight_ih_l0.T, lstm.weight_hh_l0.T, (lstm.bias_ih_l0 + lstm.bias_hh_l0)[None]],
            "head": [self.head.weight.T, self.head.bias[None]],
        }
        return {name: torch.cat(parts).detach().half().numpy() for name, parts in rows.items()}


def _labelled(rng: Rng, example: Example) -> Tensor:
    """(frames, INPUTS + BANDS): what the detector sees, then each band's share of speech."""
    config = Config(method="bypass", latency_ms=by_chance(rng, LATENCIES_MS))
    processor, audio = Processor(config, RATE_HZ, len(example.heard)), np.ascontiguousarray(example.heard.T)
    timing, levels = processor.layout.timing, processor.engine.pipeline.levels
    step = EVERY * timing.hop * timing.hops_per_estimate
    inputs = np.zeros((len(audio) // step, INPUTS), np.float32)
    processor.process(audio[: timing.hop])
    for frame, row in enumerate(inputs):
        describe_speech(levels.power, levels.typical, row)
        processor.process(audio[timing.hop + frame * step :][:step])
    parts = np.vstack([example.early[:1], example.heard[:1] - example.early[:1]], dtype=np.float32)
    powers = np.abs(spectra_of(parts, timing)[:, ::EVERY][:, : len(inputs)]) ** 2
    wanted, rest = powers.reshape(2, len(inputs), BANDS, BAND_BINS).sum(3)
    return torch.from_numpy(np.hstack([inputs, wanted / (wanted + rest + 1e-12)])).half()


def train_detector(world: World, scenes: int, seed: int, on_step: Callable[[int], None]) -> Arrays:
    """`on_step` counts the scenes as they are made, and then each one's share of the steps."""
    rng, takes = np.random.default_rng(seed), list[Tensor]()
    torch.manual_seed(seed)
    while len(takes) < scenes:
        example = everyone_example(rng, world)
        if not (example.settings["binaural"] or example.settings.keys() & {"ignore_deg", "playback_channels"}):
            takes.append(_labelled(rng, example))  # in those others, not all speech is marked as such
            on_step(len(takes))
    detector, steps = Detector(), STEPS_PER_SCENE * scenes
    optimiser = torch.optim.AdamW(detector.parameters(), weight_decay=0.05)
    for step in range(steps):
        chosen = (takes[index] for index in rng.integers(scenes, size=BATCH))
        starts = np.maximum(rng.integers(-50, len(takes[0]) * 19 // 20 - CLIP_FRAMES, BATCH), 0)
        batch = torch.stack([take[start : start + CLIP_FRAMES] for take, start in zip(chosen, starts, strict=True)], 1)
        inputs, shares = batch.float().split([INPUTS, BANDS], 2)
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(detector(inputs), shares).backward()
        nn.utils.clip_grad_norm_(detector.parameters(), 1.0)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 50, 1 - step / steps)
        optimiser.step()
        on_step(scenes + (step + 1) // STEPS_PER_SCENE)
    return detector.export()
