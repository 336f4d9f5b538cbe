"""Train the mask network on a rolling pool of scenes, each recorded with the network as it then was."""

import copy
import ctypes
import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rtsep.dsp.windows import BINS, STEP_MS, plan
from rtsep.errors import InputError
from rtsep.methods.learned.features import WIDTH
from rtsep.methods.learned.method import INPUTS, shapes_of
from rtsep.methods.learned.network import LINES, Size, line_of_each_bin
from rtsep.methods.learned.voice_features import VOICE_FEATURES
from rtsep.methods.models import Arrays, kind_of, read_model, save_model
from rtsep.parsing.storage import replacing
from rtsep.training.loss import losses
from rtsep.training.muon import Muon
from rtsep.training.network import MARGIN, MaskNetwork, export, restore
from rtsep.training.pool import Pool
from rtsep.training.recording import CLIP_FRAMES, Clip, record
from rtsep.training.scenes import EXAMPLES, World
from rtsep.training.shaping import RATE_HZ, Rng, by_chance

SIZES = {
    "learned": Size(lines=LINES, channels=24, width=48, context=16, wide=64),
    "learned-everyone": Size(lines=LINES, channels=24, width=40, context=8, wide=64),
    "learned-mono": Size(lines=LINES, channels=24, width=64, context=16, wide=128),
}
LATENCIES_MS = {32: 0.46, 16: 0.04, 8: 0.17, 5: 0.26, 4: 0.04, 2: 0.03}
BATCH_CLIPS = 6
POOL_CLIPS = {"learned": 3200, "learned-everyone": 3000, "learned-mono": 5000}  # about 9 GB
FIRST_POOL_CLIPS, POOL_GROWTH = 32, 6  # clips a step, so that a short run records little
AVERAGED_STEPS = 1000  # the model is a running mean of the weights, so it is usable at any point of a long run
VALIDATION_SCENES = 48
SAVE_STEPS, REPORT_STEPS = 250, 3000
LEARNING_RATE, WARM_STEPS, DECAY_SHARE = 4e-3, 100, 0.8
FINE_TUNING_RATE = 6e-4  # more undoes the end of the earlier training, which then takes thousands of steps to redo
NARROWBAND_SHARE = 0.03  # of batches, which are cut to 4 kHz as an 8 kHz stream would be


@dataclass(frozen=True)
class Job:
    kind: str
    training: World
    validation: World
    out: Path
    steps: int
    seed: int = 0
    start_from: Arrays | None = None
    learning_rate: float | None = None  # at its peak

    @property
    def checkpoint(self) -> Path:
        return self.out.with_suffix(".checkpoint")


def starting_weights(path: Path, kind: str) -> Arrays:
    """The network for everyone may start from the one for a told talker, with which it shares most inputs."""
    if (kind_of(path), kind) != ("learned", "learned-everyone"):
        return read_model(path, kind, shapes_of(kind))
    arrays = read_model(path, "learned", shapes_of("learned"))
    describe = np.zeros((INPUTS[kind], arrays["describe"].shape[1]), np.float32)
    for shared in (slice(WIDTH), slice(-VOICE_FEATURES, None)):
        describe[shared] = arrays["describe"][shared]
    return {**arrays, "describe": describe}


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, and faulting them in again halves the speed of training."""
    if sys.platform == "linux":
        trim_threshold, most_mapped_blocks = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(most_mapped_blocks, 0)


class Trainer:
    def __init__(self, job: Job) -> None:
        torch.manual_seed(job.seed)
        self.job, self.step = job, 0
        self.network = restore(job.start_from) if job.start_from else MaskNetwork(INPUTS[job.kind], SIZES[job.kind])
        self.averaged = copy.deepcopy(self.network).requires_grad_(False)
        self.dtype = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
        hidden = [value for value in self.network.parameters() if value.ndim == 2 and min(value.shape) > 3]
        others = [value for value in self.network.parameters() if all(value is not other for other in hidden)]
        self.optimisers = [
            Muon(hidden),
            torch.optim.AdamW(others, weight_decay=0.0),
        ]
        self.pool = Pool()
        self.lines = line_of_each_bin(self.network.size.lines)
        self.to_bins = torch.eye(self.network.size.lines, dtype=self.dtype)[:, self.lines]  # quicker than indexing

    def resume(self) -> None:
        saved = torch.load(self.job.checkpoint, weights_only=True)
        if saved["kind"] != self.job.kind:
            raise InputError(f"{self.job.checkpoint} belongs to a {saved['kind']} model. Choose another --out.")
        self.step = saved["step"]
        for part, state in zip([self.network, self.averaged, *self.optimisers], saved["states"], strict=True):
            part.load_state_dict(state)

    def save(self) -> None:
        states = [part.state_dict() for part in [self.network, self.averaged, *self.optimisers]]
        with replacing(self.job.checkpoint) as partial:
            torch.save({"kind": self.job.kind, "step": self.step, "states": states}, partial)
        save_model(self.job.out, self.job.kind, export(self.averaged))

    def _scene(self, rng: Rng, world: World, latency_ms: int) -> list[Clip]:
        example, weights = EXAMPLES[self.job.kind](rng, world), export(self.averaged)
        takes = [example, example.from_mid_word(rng, CLIP_FRAMES * STEP_MS * RATE_HZ // 1000)]
        return [clip for take in takes for clip in record(take, latency_ms, self.job.kind, weights, rng)]

    def _losses(
        self, network: MaskNetwork, clips: Sequence[Clip], latency_ms: int, narrow: bool = False
    ) -> dict[str, Tensor]:
        features = torch.stack([clip.features for clip in clips], 1).to(self.dtype)
        state = tuple(
            torch.cat(parts)[None].to(self.dtype) for parts in zip(*(clip.state for clip in clips), strict=True)
        )
        inputs, ideal_mask, wanted = (
            torch.stack([getattr(clip, name) for clip in clips]) for name in ("inputs", "ideal_mask", "wanted")
        )
        inputs = inputs.to(self.dtype)
        if narrow:
            features[:, :, MARGIN + self.lines[BINS // 2] :] = 0
            inputs[..., BINS // 2 :] = ideal_mask[..., BINS // 2 :] = 0
            spectrum = torch.fft.rfft(wanted)
            wanted = torch.fft.irfft(spectrum[:, : spectrum.shape[1] // 2], wanted.shape[1])
        cast = {name: value.to(self.dtype) for name, value in network.named_parameters()}
        logits = torch.func.functional_call(network, cast, (features, state))[0]
        by_bin = logits.permute(1, 0, 3, 2).contiguous() @ self.to_bins
        return losses(by_bin, inputs, ideal_mask, wanted, plan(RATE_HZ, latency_ms))

    def advance(self, rng: Rng) -> float:
        while len(self.pool) < min(POOL_CLIPS[self.job.kind], FIRST_POOL_CLIPS + POOL_GROWTH * self.step):
            latency_ms = by_chance(rng, LATENCIES_MS)
            self.pool.add(latency_ms, self._scene(rng, self.job.training, latency_ms))
        latency_ms, clips = self.pool.draw(rng, BATCH_CLIPS)
        loss = self._losses(self.network, clips, latency_ms, rng.random() < NARROWBAND_SHARE)["total"]
        self.network.zero_grad()
        loss.backward()
        self.step += 1
        peak = self.job.learning_rate or (FINE_TUNING_RATE if self.job.start_from else LEARNING_RATE)
        rate = peak * min(self.step / WARM_STEPS, 1, (1 - (self.step - 1) / self.job.steps) / DECAY_SHARE)
        if torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).isfinite():
            for optimiser in self.optimisers:
                optimiser.param_groups[0]["lr"] = rate
                optimiser.step()
        for mean, value in zip(self.averaged.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(value.detach(), max(1 / AVERAGED_STEPS, 5 / (self.step + 4)))
        return float(loss.detach())

    def validate(self) -> dict[str, float]:
        """Mean losses on the same held-out scenes each time, recorded afresh."""
        rows = []
        for index in range(VALIDATION_SCENES):
            latency_ms = (32, 5)[index % 2]
            clips = self._scene(np.random.default_rng([1, index]), self.job.validation, latency_ms)
            with torch.no_grad():
                rows.append(self._losses(self.averaged, clips, latency_ms))
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def train(job: Job, on_step: Callable[[int], None], on_report: Callable[[int, dict[str, float]], None]) -> None:
    """Write the model to `job.out` as training goes. A run that was stopped carries on from its checkpoint."""
    _keep_freed_memory()
    torch.set_flush_denormal(True)
    logging.getLogger("rtsep.assembly").setLevel(logging.ERROR)  # scenes have faults on purpose
    trainer = Trainer(job)
    if job.checkpoint.exists():
        trainer.resume()
    rng, recent = np.random.default_rng([0, job.seed, trainer.step]), []
    while trainer.step < job.steps:
        recent.append(trainer.advance(rng))
        on_step(trainer.step)
        if trainer.step % SAVE_STEPS == 0 or trainer.step == job.steps:
            trainer.save()
        if trainer.step % REPORT_STEPS == 0 or trainer.step == job.steps:
            on_report(trainer.step, {"training": float(np.mean(recent)), **trainer.validate()})
            recent.clear()
    job.checkpoint.unlink(missing_ok=True)
