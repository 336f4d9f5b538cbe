"""The pipeline for Python programs: blocks in, blocks out."""

import functools
import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rtsep.arrays.geometry import MOST_CHANNELS, MicArray
from rtsep.assembly.build import array_for, build, controls_for, lay_out
from rtsep.assembly.notices import Notices
from rtsep.assembly.plug_ins import PlugIns
from rtsep.assembly.snapshot import Records, Snapshot, make_snapshot
from rtsep.config import SETTINGS, Config, Setting
from rtsep.dsp.engine import Engine
from rtsep.dsp.telemetry import HISTORY, SUMMARIES, Details, Summary
from rtsep.errors import InputError, unknown
from rtsep.methods.table import is_code
from rtsep.parsing.values import is_unset, names_file
from rtsep.runtime import ring
from rtsep.runtime.cache import is_cached
from rtsep.runtime.jit import COMPILING
from rtsep.runtime.records import as_row, dtype_of

Audio = NDArray[np.float32]  # (samples, channels)

log = logging.getLogger(__name__)


def as_audio(samples: ArrayLike) -> Audio:
    """Whole numbers are taken as PCM at their type's full scale. A single axis is one channel."""
    audio = np.asarray(samples)
    if audio.dtype.kind == "i" and audio.itemsize <= 4:
        audio = audio / np.float32(2 ** (8 * audio.itemsize - 1))
    elif audio.dtype.kind != "f":
        raise InputError(f"Audio must be floats, or 8, 16 or 32-bit signed PCM, not {audio.dtype}.")
    if audio.ndim not in (1, 2):
        raise InputError(f"Audio must have the shape (samples, channels), not {audio.shape}.")
    if audio.ndim == 2 and audio.shape[1] > MOST_CHANNELS:
        advice = (
            "It looks transposed: pass its .T."
            if len(audio) < audio.shape[1]
            else f"The limit is {MOST_CHANNELS} channels."
        )
        raise InputError(f"Audio must have the shape (samples, channels), not {audio.shape}. {advice}")
    with np.errstate(over="ignore"):
        return np.require(audio if audio.ndim == 2 else audio[:, None], np.float32, ["C", "A", "W"])


def _refuse_transposed(audio: Audio, array: MicArray) -> None:
    if len(audio) in (array.width, array.mics) and audio.shape[1] > max(array.width, 2) and array.capture_channels:
        raise InputError(
            f"Audio must have the shape (samples, {array.width}), not {audio.shape}. It looks transposed: pass its .T."
        )


class Processor:
    """Separates a stream, block by block. Any split into blocks gives the same samples.

    Give `channels`, the width of the blocks, if no array is named or if they hold only its microphones.
    `spare_channels` lets them be wider than the array. `stages` are your own stages, or their factories. With `parts`
    above 1, a block holds the mixture and then its known parts side by side, and each is filtered as the mixture is.

    Its attribute `delay_samples` is the true and constant delay of `process`. `outputs` is the number of output
    channels, and `config` holds the settings in force.
    """

    def __init__(
        self,
        config: Config,
        rate_hz: int,
        channels: int | None = None,
        *,
        stages: Sequence[Any] = (),
        parts: int = 1,
        spare_channels: bool = False,
    ) -> None:
        self.layout = lay_out(config, rate_hz, channels, spare_channels)
        self._array_in = functools.cache(
            lambda width: array_for(config, None if config.array is None else width).heard_in(width)
        )
        pipeline = build(config, self.layout, parts)
        if COMPILING and not is_cached(Engine.__module__):
            log.warning("Compiling the signal path for this machine. This happens once, and takes up to a minute.")
        self.plug_ins = PlugIns(config, self.layout, pipeline, stages)
        self.config = self.plug_ins.with_parameters(config, config.parameters or {})
        self.notices = Notices(self.layout, pipeline, self.plug_ins)
        self.engine = Engine(pipeline, self.plug_ins)
        self.rate_hz, self.delay_samples = self.layout.timing.rate_hz, self.layout.timing.delay
        self.channels: int = pipeline.hop_in.shape[1]
        self.outputs: int = pipeline.hop_out.shape[1]
        self._history: dict[int, Config] = {}  # recent settings, by version
        self._comparing = False
        self._setting, self._on_audio_thread = threading.RLock(), False
        self._fitting_files: set[str] = set()  # that have been in use
        self._publish(self.config)

    def _fitted(self, block: ArrayLike) -> Audio:
        audio, array = as_audio(block), self.layout.array
        if audio.shape[1] == self.channels:
            return audio
        _refuse_transposed(audio, array)
        fitted = np.zeros((len(audio), self.channels), np.float32)
        given = self._array_in(audio.shape[1])
        fitted[:, array.channels] = audio[:, given.channels]
        if given.playback_channels and array.playback_channels:
            fitted[:, array.playback_channels] = audio[:, given.playback_channels]
        return fitted

    def process(self, block: ArrayLike) -> Audio:
        """`block` (samples, channels) to as many samples of output, `delay_samples` late."""
        audio: Any = block
        if not (
            type(audio) is np.ndarray
            and audio.dtype == np.float32
            and audio.shape[1:] == (self.channels,)
            and audio.flags.carray
        ):
            audio = self._fitted(block)
        out = np.empty((len(audio), self.outputs), np.float32)
        self.engine.run(audio, out)
        self.plug_ins.check()
        return out

    def aligned(self, blocks: Iterable[ArrayLike]) -> Iterator[Audio]:
        """Process a whole stream with the delay taken out, so that the output lines up with it and is as long."""
        early = self.delay_samples
        for block in blocks:
            out = self.process(block)
            self.notices.log()
            yield out[early:]
            early = max(early - len(out), 0)
        self.notices.conclude()
        yield self.process(np.zeros((self.delay_samples, self.channels), np.float32))[early:]

    def _publish(self, config: Config) -> None:
        heard = config.replace(max_attenuation_db=0) if self._comparing else config
        controls = controls_for(heard, self.layout)
        self.plug_ins.fill(controls, config)
        self.config = config
        self._fitting_files.update(each for each in (config.audiogram, config.gains) if names_file(each))
        if not (self._on_audio_thread and self.needs_python):
            controls.version = self.version + 1
            self._history[controls.version] = self.plug_ins.self_contained(heard)
            self._history.pop(controls.version - HISTORY, None)
            ring.overwrite(self.engine.pipeline.control_ring, as_row(controls))

    def set(self, **changes: Any) -> None:
        """Change live settings and parameters, from any thread. The sound fades to them, starting within 8 ms.

        A method that is new to this processor is loaded first, and compiled if need be, while the old one runs on.
        """
        with self._setting:
            settings = {name: value for name, value in changes.items() if name in SETTINGS}
            for name in settings:
                if not SETTINGS[name].live:
                    live = ", ".join(self.live_settings)
                    raise InputError(f"{name} cannot change while running: make a new Processor. These can: {live}.")
            if isinstance(method := settings.get("method"), str):
                settings["method"] = self.plug_ins.users_methods.get(method, method)
            config = self.config.replace(**settings)
            parameters, declared = (
                {name: changes[name] for name in changes.keys() - settings},
                self.plug_ins.declared(config),
            )
            for name in parameters.keys() - declared.keys():
                raise unknown("setting", name, [*SETTINGS, *declared])
            self._publish(self.plug_ins.with_parameters(config, parameters))

    def set_by_name(self, **changes: Any) -> None:
        """As `set`, for changes that come from a file or a network: they load no code and no new file."""
        for name, value in changes.items():
            if is_unset(value) and name in SETTINGS and getattr(Config(), name) is not None:
                raise InputError(f"{name} needs a value.")
        method = changes.get("method") or ""
        if is_code(method) and str(method) not in self.plug_ins.users_methods:
            raise InputError(f"The method {str(method)[:80]!r} is code, which only --method or Python may name.")
        for name in ("audiogram", "gains"):
            if names_file(changes.get(name)) and changes[name] not in self._fitting_files:
                raise InputError(f"{name} names a new file, which only a flag, a config or Python may do.")
        self.set(**changes)

    @property
    def comparing(self) -> bool:
        """While this is true the plain microphone is heard, at the same volume and fitting. No setting changes."""
        return self._comparing

    @comparing.setter
    def comparing(self, wanted: bool) -> None:
        with self._setting:
            self._comparing = wanted
            self._publish(self.config)

    @property
    def present_config(self) -> Config:
        """The settings for another run to start from: a sector that is locked on is where its talker has walked to."""
        config, sector_deg = self.config, self.snapshot().sector_deg
        is_in_force = self.engine.pipeline.controls.version == self.version
        if config.lock_on and config.azimuth_deg is not None and sector_deg is not None and is_in_force:
            return config.replace(azimuth_deg=round(sector_deg + config.yaw_deg, 1) % 360)
        return config

    @property
    def version(self) -> int:
        """Counts the changes."""
        return next(reversed(self._history), 0)

    def changes(self, after_version: int) -> Iterator[tuple[int, int, Config]]:
        """The later settings that have come into force: their version, the sample at which they did, and themselves."""
        timing, applied = self.layout.timing, self.engine.pipeline.telemetry.applied
        for version in range(after_version + 1, int(self.engine.pipeline.controls.version) + 1):
            if applied[version % HISTORY, 0] == version and (config := self._history.get(version)):
                yield version, int(applied[version % HISTORY, 1]) * timing.hop * timing.hops_per_estimate, config

    @property
    def live_settings(self) -> dict[str, Setting]:
        """All that `set` takes now: the live settings, then the parameters of the method and the stages."""
        return {name: each for name, each in SETTINGS.items() if each.live} | self.plug_ins.declared(self.config)

    @property
    def needs_python(self) -> bool:
        """Whether the method or a stage is plain Python, which must stay off the audio thread."""
        return any(plug_in.is_python for plug_in in self.plug_ins.in_use(self.config))

    def run_on_audio_thread(self, wanted: bool) -> bool:
        """Say where the engine is about to run. True if that may be the audio thread.

        While it is, a change that needs Python is held back until this is called again.
        """
        with self._setting:
            self._on_audio_thread = wanted and not self.needs_python
            self._publish(self.config)
            return self._on_audio_thread

    @property
    def longest_unread_block(self) -> int:
        """Samples that may be processed between calls of `records` with none lost."""
        return SUMMARIES // 2 * self.layout.timing.hop * self.layout.timing.hops_per_estimate

    def records(self, since: int) -> tuple[int, Records]:
        """How many estimates have been made, and the summaries of those after the first `since` that are still held."""
        summaries = self.engine.pipeline.telemetry.summaries
        count = ring.waiting(summaries)
        rows = summaries.rows[np.arange(max(since, count - SUMMARIES * 3 // 4), count) % SUMMARIES]
        return count, rows.view(dtype_of(Summary))[:, 0]

    def time_of(self, count: int) -> float:
        """The time in the input at which estimate number `count`, from 1, was made."""
        timing = self.layout.timing
        return max((count - 1) * timing.step_s + timing.hop / self.rate_hz, 0.0)

    def snapshot(self) -> Snapshot:
        """The talkers, levels and spectra of the latest estimate. Safe from any thread."""
        telemetry, summary, details = self.engine.pipeline.telemetry, Summary(), Details()
        count = ring.latest(telemetry.summaries, as_row(summary)[0])
        ring.latest(telemetry.latest_details, as_row(details)[0])
        return make_snapshot(summary, details, self.time_of(count) if count else 0.0, self.layout)


def pieces(audio: Audio, length: int) -> Sequence[Audio]:
    return [audio[start : start + length] for start in range(0, len(audio), length)]


def separate(audio: ArrayLike, rate_hz: int, config: Config | None = None, stages: Sequence[Any] = ()) -> Audio:
    """Everyone who speaks in `audio` (samples, channels), or the talker whom `config` chooses.

    The result is as long as `audio` and aligned with it: (samples, 1), or (samples, 2) if binaural.
    """
    samples, config = as_audio(audio), config or Config()
    _refuse_transposed(samples, array_for(config))
    processor = Processor(config, rate_hz, samples.shape[1], stages=stages)
    return np.concatenate(list(processor.aligned(pieces(samples, processor.longest_unread_block))))
