"""Train the mask network on a rolling pool of scenes, each recorded with the network as it then was."""

import copy
import ctypes
import functools
import logging
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rtsep.dsp.windows import BINS, plan
from rtsep.errors import InputError
from rtsep.methods.learned.features import WIDTH
from rtsep.methods.learned.method import INPUTS, shapes_of
from rtsep.methods.learned.network import line_of_each_bin
from rtsep.methods.learned.voice_features import VOICE_FEATURES
from rtsep.methods.models import Arrays, kind_of, read_model, save_model
from rtsep.parsing.storage import replacing
from rtsep.training.feed import Feed, Scenes
from rtsep.training.loss import losses
from rtsep.training.muon import Muon
from rtsep.training.network import MARGIN, MaskNetwork, deepened, export, restore
from rtsep.training.pool import Pool
from rtsep.training.recipes import Recipe
from rtsep.training.recording import Clips, scene_bytes
from rtsep.training.replay import Replayed
from rtsep.training.scenes import World
from rtsep.training.shaping import RATE_HZ, Rng


class Pace(NamedTuple):
    batch_clips: int
    uses: int  # of each clip, at most. A GPU learns from a clip far sooner than the processor can record one
    save_steps: int


PACES = {"cpu": Pace(batch_clips=6, uses=3, save_steps=250), "cuda": Pace(batch_clips=128, uses=24, save_steps=2000)}
POOL_BYTES, GPU_POOL_SHARE = 8e9, 0.55  # the share is of its free memory
SCENE_CLIPS = 9  # at most latencies
FIRST_POOL_BATCHES, POOL_GROWTH = 2, 3  # until it is full, scenes come this many times as fast
AVERAGED_STEPS = 1000  # the model is a running mean of the weights, so it is usable at any point of a long run
VALIDATION_SCENES = 48
SHARE_STEPS, REPORTS = 100, 8
LEARNING_RATE, WARM_STEPS, DECAY_SHARE = 4e-3, 100, 0.8
FINE_TUNING_RATE = 6e-4  # more undoes the end of the earlier training, which then takes thousands of steps to redo
NARROWBAND_SHARE = 0.03  # of batches, which are cut to 4 kHz as an 8 kHz stream would be


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    training: World
    validation: World
    out: Path
    steps: int
    seed: int = 0
    start_from: Arrays | None = None
    learning_rate: float | None = None  # at its peak
    device: str = "cpu"
    workers: int = 0  # processes that record scenes, if not the trainer's own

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


def _capacities(recipe: Recipe, lines: int, device: torch.device) -> dict[int, int]:
    """How many scenes of each latency the pool holds."""
    memory = GPU_POOL_SHARE * torch.cuda.mem_get_info()[0] if device.type == "cuda" else POOL_BYTES
    shares = recipe.latencies_ms
    scenes = memory / sum(share * scene_bytes(recipe.kind, lines, latency_ms) for latency_ms, share in shares.items())
    return {latency_ms: int(share * scenes) + 1 for latency_ms, share in shares.items()}


def _narrowed(clips: Clips, lines: int) -> Clips:
    """As an 8 kHz stream would give them."""
    clips.features[:, :, MARGIN + line_of_each_bin(lines)[BINS // 2] :] = 0
    clips.inputs[..., BINS // 2 :] = clips.ideal_mask[..., BINS // 2 :] = 0
    spectrum = torch.fft.rfft(clips.wanted)
    return clips._replace(wanted=torch.fft.irfft(spectrum[:, : spectrum.shape[1] // 2], clips.wanted.shape[1]))


class Trainer:
    def __init__(self, job: Job) -> None:
        torch.manual_seed(job.seed)
        recipe, on_gpu = job.recipe, job.device == "cuda"
        self.job, self.step, self.device, self.pace = job, 0, torch.device(job.device), PACES[job.device]
        start = restore(job.start_from) if job.start_from else MaskNetwork(INPUTS[recipe.kind], recipe.size)
        self.shared = deepened(start, recipe.size.depth).requires_grad_(False).share_memory()  # records the scenes
        self.averaged = copy.deepcopy(self.shared).to(self.device)
        self.network = copy.deepcopy(self.shared).to(self.device).requires_grad_()
        is_quicker = not on_gpu and torch.cpu.get_capabilities().get("avx512_bf16")
        self.dtype = torch.bfloat16 if is_quicker else torch.float32
        hidden = [value for value in self.network.parameters() if value.ndim == 2 and min(value.shape) > 3]
        others = [value for value in self.network.parameters() if all(value is not other for other in hidden)]
        self.optimisers = [Muon(hidden), torch.optim.AdamW(others, weight_decay=0.0, capturable=on_gpu)]
        self.rate = torch.zeros((), device=self.device)
        learners = {latency_ms: functools.partial(self._learn, latency_ms) for latency_ms in recipe.latencies_ms}
        self.learners = {latency_ms: Replayed(learn) if on_gpu else learn for latency_ms, learn in learners.items()}
        lines = self.network.size.lines
        self.to_bins = torch.eye(lines)[:, line_of_each_bin(lines)].to(self.device, self.dtype)  # quicker than indexing

    def resume(self) -> None:
        saved = torch.load(self.job.checkpoint, self.device, weights_only=True)
        if (saved["kind"], saved.get("size")) != (self.job.recipe.kind, tuple(self.network.size)):
            raise InputError(f"{self.job.checkpoint} belongs to another {saved['kind']} model. Choose another --out.")
        self.step = saved["step"]
        for part, state in zip([self.network, self.averaged, *self.optimisers], saved["states"], strict=True):
            part.load_state_dict(state)
        self.optimisers[1].param_groups[0]["capturable"] = self.job.device == "cuda"
        self.share()

    def share(self) -> None:
        self.shared.load_state_dict(self.averaged.state_dict())

    def save(self) -> None:
        kind = self.job.recipe.kind
        states = [part.state_dict() for part in [self.network, self.averaged, *self.optimisers]]
        with replacing(self.job.checkpoint) as partial:
            torch.save({"kind": kind, "size": tuple(self.network.size), "step": self.step, "states": states}, partial)
        save_model(self.job.out, kind, export(self.averaged))

    def _losses(
        self, network: MaskNetwork, latency_ms: int, state: Tensor, clips: Clips
    ) -> tuple[dict[str, Tensor], Tensor]:
        """And the state that the clips leave."""
        features = clips.features.transpose(0, 1).to(self.dtype, memory_format=torch.contiguous_format)
        cast = {name: value.to(self.dtype) for name, value in network.named_parameters()}
        logits, state = torch.func.functional_call(network, cast, (features, state.to(self.dtype)))
        by_bin = logits.permute(1, 0, 3, 2).contiguous() @ self.to_bins
        terms = losses(by_bin, clips.inputs.to(self.dtype), clips.ideal_mask, clips.wanted, plan(RATE_HZ, latency_ms))
        return terms, state.detach().float().nan_to_num()

    def _learn(self, latency_ms: int, state: Tensor, *clips: Tensor) -> tuple[Tensor, Tensor]:
        """One step, which gives the loss and the new state. Nothing here may wait for a GPU's result."""
        terms, state = self._losses(self.network, latency_ms, state, Clips(*clips))
        self.network.zero_grad()
        terms["total"].backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        for value in self.network.parameters():
            value.grad.nan_to_num_(0.0, 0.0, 0.0)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = self.rate
            optimiser.step()
        return terms["total"].detach(), state

    def advance(self, pool: Pool, rng: Rng) -> Tensor:
        self.step += 1
        peak = self.job.learning_rate or (FINE_TUNING_RATE if self.job.start_from else LEARNING_RATE)
        self.rate.fill_(peak * min(self.step / WARM_STEPS, 1, (1 - (self.step - 1) / self.job.steps) / DECAY_SHARE))
        batch = pool.draw(rng, self.pace.batch_clips)
        clips = _narrowed(batch.clips, self.network.size.lines) if rng.random() < NARROWBAND_SHARE else batch.clips
        loss, state = self.learners[batch.latency_ms](batch.state, *clips)
        pool.keep_state(batch, state)
        for mean, value in zip(self.averaged.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(value.detach(), max(1 / AVERAGED_STEPS, 5 / (self.step + 4)))
        return loss.clone()

    def validate(self) -> dict[str, float]:
        """Mean losses on the same held-out scenes each time, recorded afresh."""
        self.share()
        recipe, rows = self.job.recipe._replace(latencies_ms={32: 0.5, 5: 0.5}), []
        scenes = Scenes(recipe, self.job.validation, self.shared, (1,))
        for latency_ms, scene in Feed(scenes, VALIDATION_SCENES, self.job.workers, self.device).take(VALIDATION_SCENES):
            state = torch.zeros(1, self.network.state_size, device=self.device)
            for index in range(len(scene.wanted) - 1):
                clip = Clips(*(part[index : index + 1].to(self.device) for part in scene))
                terms, state = self._losses(self.averaged, latency_ms, state, clip)
                rows.append(terms)
        return {name: float(torch.stack([row[name] for row in rows]).mean()) for name in rows[0]}


def train(job: Job, on_step: Callable[[int], None], on_report: Callable[[int, dict[str, float]], None]) -> None:
    """Write the model to `job.out` as training goes. A run that was stopped carries on from its checkpoint."""
    _keep_freed_memory()
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = True
    logging.getLogger("rtsep.assembly").setLevel(logging.ERROR)  # scenes have faults on purpose
    trainer = Trainer(job)
    if job.checkpoint.exists():
        trainer.resume()
    seed, pace = (0, job.seed, trainer.step), trainer.pace
    capacities = _capacities(job.recipe, trainer.network.size.lines, trainer.device)
    pool, rng = Pool(capacities, trainer.network.state_size, trainer.device), np.random.default_rng(seed)
    feed = Feed(Scenes(job.recipe, job.training, trainer.shared, seed), sys.maxsize, job.workers, trainer.device)
    added, due, recent = 0, float(FIRST_POOL_BATCHES * pace.batch_clips), []
    while trainer.step < job.steps:
        for latency_ms, scene in feed.take(math.ceil(due - added)):
            pool.add(latency_ms, scene)
            added += 1
        due += pace.batch_clips / (pace.uses * SCENE_CLIPS) * (POOL_GROWTH if added < sum(capacities.values()) else 1)
        recent.append(trainer.advance(pool, rng))
        on_step(trainer.step)
        is_last = trainer.step == job.steps
        if trainer.step % SHARE_STEPS == 0:
            trainer.share()
        if trainer.step % pace.save_steps == 0 or is_last:
            trainer.save()
        if trainer.step % max(job.steps // REPORTS, pace.save_steps) == 0 or is_last:
            on_report(trainer.step, {"training": float(torch.stack(recent).nanmean()), **trainer.validate()})
            recent.clear()
    job.checkpoint.unlink(missing_ok=True)
