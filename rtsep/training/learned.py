"""Train the mask network on a rolling pool of scenes, each recorded with the network as it then was."""

import copy
import ctypes
import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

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
from rtsep.training.feed import Scenes
from rtsep.training.loss import losses
from rtsep.training.muon import Muon
from rtsep.training.network import MARGIN, MaskNetwork, deepened, export, restore
from rtsep.training.pool import Pool
from rtsep.training.recipes import Recipe
from rtsep.training.recording import Clips, scene_bytes
from rtsep.training.scenes import World
from rtsep.training.shaping import RATE_HZ, Rng

BATCH_CLIPS, USES = 6, 3  # a clip is learnt from this many times
POOL_BYTES = 8e9
SCENE_CLIPS = 9  # at most latencies
FIRST_POOL_BATCHES, POOL_GROWTH = 2, 3  # until it is full, scenes come this many times as fast
AVERAGED_STEPS = 1000  # the model is a running mean of the weights, so it is usable at any point of a long run
VALIDATION_SCENES = 48
SHARE_STEPS, SAVE_STEPS, REPORTS = 100, 250, 8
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


def _capacities(recipe: Recipe, lines: int) -> dict[int, int]:
    """How many scenes of each latency the pool holds."""
    shares = recipe.latencies_ms
    mean_bytes = sum(share * scene_bytes(recipe.kind, lines, latency_ms) for latency_ms, share in shares.items())
    return {latency_ms: int(share * POOL_BYTES / mean_bytes) + 1 for latency_ms, share in shares.items()}


def _narrowed(clips: Clips, lines: int) -> Clips:
    """As an 8 kHz stream would give them."""
    clips.features[:, :, MARGIN + line_of_each_bin(lines)[BINS // 2] :] = 0
    clips.inputs[..., BINS // 2 :] = clips.ideal_mask[..., BINS // 2 :] = 0
    spectrum = torch.fft.rfft(clips.wanted)
    return clips._replace(wanted=torch.fft.irfft(spectrum[:, : spectrum.shape[1] // 2], clips.wanted.shape[1]))


class Trainer:
    def __init__(self, job: Job) -> None:
        torch.manual_seed(job.seed)
        self.job, self.step, recipe = job, 0, job.recipe
        start = restore(job.start_from) if job.start_from else MaskNetwork(INPUTS[recipe.kind], recipe.size)
        self.shared = deepened(start, recipe.size.depth).requires_grad_(False).share_memory()  # records the scenes
        self.averaged = copy.deepcopy(self.shared)
        self.network = copy.deepcopy(self.shared).requires_grad_()
        self.dtype = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
        hidden = [value for value in self.network.parameters() if value.ndim == 2 and min(value.shape) > 3]
        others = [value for value in self.network.parameters() if all(value is not other for other in hidden)]
        self.optimisers = [Muon(hidden), torch.optim.AdamW(others, weight_decay=0.0)]
        lines = self.network.size.lines
        self.to_bins = torch.eye(lines)[:, line_of_each_bin(lines)].to(self.dtype)  # quicker than indexing

    def resume(self) -> None:
        saved = torch.load(self.job.checkpoint, weights_only=True)
        if (saved["kind"], saved.get("size")) != (self.job.recipe.kind, tuple(self.network.size)):
            raise InputError(f"{self.job.checkpoint} belongs to another {saved['kind']} model. Choose another --out.")
        self.step = saved["step"]
        for part, state in zip([self.network, self.averaged, *self.optimisers], saved["states"], strict=True):
            part.load_state_dict(state)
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

    def _descend(self, loss: Tensor) -> None:
        peak = self.job.learning_rate or (FINE_TUNING_RATE if self.job.start_from else LEARNING_RATE)
        rate = peak * min(self.step / WARM_STEPS, 1, (1 - (self.step - 1) / self.job.steps) / DECAY_SHARE)
        self.network.zero_grad()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).isfinite():
            for optimiser in self.optimisers:
                optimiser.param_groups[0]["lr"] = rate
                optimiser.step()

    def advance(self, pool: Pool, rng: Rng) -> float:
        """One step, which gives its loss."""
        self.step += 1
        batch = pool.draw(rng, BATCH_CLIPS)
        clips = _narrowed(batch.clips, self.network.size.lines) if rng.random() < NARROWBAND_SHARE else batch.clips
        terms, state = self._losses(self.network, batch.latency_ms, batch.state, clips)
        self._descend(terms["total"])
        pool.keep_state(batch, state)
        for mean, value in zip(self.averaged.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(value.detach(), max(1 / AVERAGED_STEPS, 5 / (self.step + 4)))
        return terms["total"].item()

    def validate(self) -> dict[str, float]:
        """Mean losses on the same held-out scenes each time, recorded afresh."""
        self.share()
        recipe, rows = self.job.recipe._replace(latencies_ms={32: 0.5, 5: 0.5}), []
        scenes = Scenes(recipe, self.job.validation, self.shared, (1,))
        for latency_ms, scene in scenes.recorded(VALIDATION_SCENES, self.job.workers):
            state = torch.zeros(1, self.network.state_size)
            for index in range(len(scene.wanted) - 1):
                clip = Clips(*(part[index : index + 1] for part in scene))
                terms, state = self._losses(self.averaged, latency_ms, state, clip)
                rows.append(terms)
        return {name: float(torch.stack([row[name] for row in rows]).mean()) for name in rows[0]}


def train(job: Job, on_step: Callable[[int], None], on_report: Callable[[int, dict[str, float]], None]) -> None:
    """Write the model to `job.out` as training goes. A run that was stopped carries on from its checkpoint."""
    _keep_freed_memory()
    torch.set_flush_denormal(True)
    logging.getLogger("rtsep.assembly").setLevel(logging.ERROR)  # scenes have faults on purpose
    trainer = Trainer(job)
    if job.checkpoint.exists():
        trainer.resume()
    seed, capacities = (0, job.seed, trainer.step), _capacities(job.recipe, trainer.network.size.lines)
    pool, rng = Pool(capacities, trainer.network.state_size), np.random.default_rng(seed)
    feed = Scenes(job.recipe, job.training, trainer.shared, seed).recorded(sys.maxsize, job.workers)
    added, due, recent = 0, float(FIRST_POOL_BATCHES * BATCH_CLIPS), []
    while trainer.step < job.steps:
        while added < due:
            pool.add(*next(feed))
            added += 1
        due += BATCH_CLIPS / (USES * SCENE_CLIPS) * (POOL_GROWTH if added < sum(capacities.values()) else 1)
        recent.append(trainer.advance(pool, rng))
        on_step(trainer.step)
        is_last = trainer.step == job.steps
        if trainer.step % SHARE_STEPS == 0:
            trainer.share()
        if trainer.step % SAVE_STEPS == 0 or is_last:
            trainer.save()
        if trainer.step % max(job.steps // REPORTS, SAVE_STEPS) == 0 or is_last:
            on_report(trainer.step, {"training": float(np.nanmean(recent)), **trainer.validate()})
            recent.clear()
    job.checkpoint.unlink(missing_ok=True)
