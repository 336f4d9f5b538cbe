"""From settings to the pipeline's state and controls."""

import math
from dataclasses import replace

import numpy as np

from rtsep.arrays import steering
from rtsep.arrays.array_files import load_array
from rtsep.arrays.geometry import ONE_MICROPHONE, MicArray, mounted, spacings, unlocated
from rtsep.arrays.heads import Sphere
from rtsep.arrays.layout import Layout
from rtsep.config import FILE_LATENCY_MS, WIDTH_DEG, WIDTH_ON_A_HEAD_DEG, Config
from rtsep.dsp.channels import make_channels
from rtsep.dsp.controls import CONTROL_WORDS, MOST_IGNORED, Controls
from rtsep.dsp.health import make_health
from rtsep.dsp.levels import Levels, make_levels
from rtsep.dsp.limiter import make_limiter
from rtsep.dsp.method_frame import MethodFrame, Moment, Talkers
from rtsep.dsp.pipeline import Pipeline
from rtsep.dsp.render import make_renderer
from rtsep.dsp.reverberation import make_reverberation
from rtsep.dsp.spatial.chain import Spatial, make_spatial
from rtsep.dsp.spatial.tuning import TUNED
from rtsep.dsp.speech import SHAPES, make_speech_detector
from rtsep.dsp.stft import make_analysis, make_synthesis
from rtsep.dsp.telemetry import make_telemetry
from rtsep.dsp.windows import plan, windows
from rtsep.errors import InputError
from rtsep.methods.models import model_for
from rtsep.parsing import values
from rtsep.runtime.jit import zeros
from rtsep.runtime.records import Counter
from rtsep.runtime.ring import make_ring

RATES_HZ = (8_000, 192_000)
RECOGNITION_GAIN = 0.15  # of the unmasked beam: more spares weak speech sounds, and lets more of the others through
CONTROL_ROWS = 64  # changes that may come while the audio thread copies one


def _microphones(config: Config, channels: int | None) -> MicArray:
    if config.array is None and config.channel is not None:
        return replace(ONE_MICROPHONE, channels=(config.channel,), capture_channels=0)
    if config.array is None:
        playback = config.playback_channels or ()
        width = channels or max(len(playback), *playback, 0) + 1
        microphones = [channel for channel in range(width) if channel not in playback]
        if not microphones:
            raise InputError(f"All {width} of the audio's channels are named as playback, which leaves no microphone.")
        return unlocated(microphones, width)
    if config.channel is not None:
        raise InputError("Give array or channel, not both: an array names its own channels.")
    array = load_array(config.array, config.array_unit)
    if config.front_to_rear_mm:
        depth_m = np.ptp(array.positions[:, 0])
        if not isinstance(array.head, Sphere) or not depth_m:
            raise InputError(f"front_to_rear_mm is for bte-2x2 and bte-2x3, not for {array.name}.")
        array = replace(array, positions=array.positions * [config.front_to_rear_mm / 1000 / depth_m, 1, 1])
    return mounted(array, config.mirror, config.upright, config.rotate_deg)


def array_for(config: Config, channels: int | None = None, spare_channels: bool = False) -> MicArray:
    """The array that `config` names, as it is mounted, and as it lies in audio of so many `channels`."""
    array, playback = _microphones(config, channels), config.playback_channels
    if playback:
        if channels and max(playback) >= channels:
            raise InputError(f"There is no playback channel {max(playback)}: the audio has {channels}, counted from 0.")
        width = max(array.width, max(playback) + 1, channels or 0) if array.capture_channels else 0
        array = replace(array, capture_channels=width, playback_channels=playback)
        if channels and channels < array.width:
            raise InputError(
                f"The audio has {channels} channels, but {array.name} and its playback need {array.width}."
            )
    elif playback is not None:
        array = replace(array, playback_channels=())
    return array.heard_in(channels, spare_channels) if channels else array


def lay_out(config: Config, rate_hz: int, channels: int | None = None, spare_channels: bool = False) -> Layout:
    array = array_for(config, channels, spare_channels)
    timing = plan(values.whole("The sample rate", rate_hz, *RATES_HZ), config.latency_ms or FILE_LATENCY_MS)
    return Layout(array, steering.grid_for(array), timing, array.ears if config.binaural else [0])


def width_for(config: Config, array: MicArray) -> float:
    return config.width_deg or (WIDTH_ON_A_HEAD_DEG if array.head else WIDTH_DEG)


def controls_for(config: Config, layout: Layout) -> Controls:
    """With no hooks yet."""
    array, ignored_deg = layout.array, [layout.grid.unfolded(azimuth_deg) for azimuth_deg in config.ignore_deg]
    if array.mics > 1 and not array.located and (ignored_deg or not config.keeps_everyone):
        asked = "ignore_deg" if ignored_deg else "follow" if config.azimuth_deg is None else "azimuth_deg"
        raise InputError(f"{asked} needs the microphones' positions. Name their array with --array.")
    return Controls(
        bearing_deg=math.nan if config.azimuth_deg is None else layout.grid.unfolded(config.azimuth_deg),
        follow=config.follow,
        ignored=len(ignored_deg),
        ignored_deg=np.pad(np.array(ignored_deg, np.float32), (0, MOST_IGNORED - len(ignored_deg))),
        width_deg=WIDTH_DEG if config.keeps_everyone else width_for(config, array),
        lock_on=config.lock_on,
        yaw_deg=config.yaw_deg,
        floor=10 ** (-config.max_attenuation_db / 20),
        least_gain=RECOGNITION_GAIN if config.profile == "recognition" else 0.0,
        volume=10 ** (config.volume_db / 20),
    )


def _method_frame(levels: Levels, spatial: Spatial) -> MethodFrame:
    mics, _, bins = levels.spectra.shape
    tracker = spatial.tracker
    return MethodFrame(
        now=Moment(),
        spectra=levels.spectra,
        power=levels.power,
        typical=levels.typical,
        recent=levels.recent,
        onset=levels.onset,
        in_use=levels.in_use,
        references=levels.references,
        talkers=Talkers(number=tracker.number, azimuth_deg=zeros(tracker.number.size), activity=tracker.activity),
        azimuth_deg=zeros(bins),
        inside=spatial.localiser.inside,
        outside=spatial.localiser.outside,
        posterior=spatial.posterior.mask,
        ignored=spatial.posterior.ignored,
        echo=zeros(2, bins),
        speech=zeros(bins),
        steering=spatial.sector.target.vector,
        interferer_steering=spatial.sector.interferer.vector,
        weights=zeros(levels.references.size, mics, 2, bins),
        gain=zeros(bins),
        dry=zeros(bins),
    )


def build(config: Config, layout: Layout, parts: int = 1) -> Pipeline:
    """A row of input holds `parts` copies of the capture channels: the mixture, then any parts to filter like it."""
    array, grid, timing, outputs = layout.array, layout.grid, layout.timing, len(layout.references)
    bins, hop, step_s = timing.frequency_hz.size, timing.hop, timing.step_s
    analysis_window, synthesis_window = windows(timing)
    columns = [part * array.width + channel for part in range(parts) for channel in array.channels]
    levels = make_levels(array.mics, bins, layout.references, step_s)
    start_deg = grid.start_deg if array.located else math.nan
    detector = make_speech_detector(model_for(config, "detector", lambda arrays: SHAPES))
    spatial = make_spatial(
        layout.steering_table(), start_deg, grid.span_deg, array.head is None, step_s, TUNED, detector
    )
    return Pipeline(
        hops_per_estimate=timing.hops_per_estimate,
        hops=Counter(),
        control_ring=make_ring(CONTROL_ROWS, CONTROL_WORDS),
        controls=Controls(),
        input_ring=make_ring(2 * hop, parts * array.width),
        output_ring=make_ring(2 * hop, parts * outputs, filled=hop - 1),
        hop_in=zeros(hop, parts * array.width),
        samples=zeros(parts * outputs, hop),
        hop_out=zeros(hop, parts * outputs),
        analysis=make_analysis(analysis_window, hop, timing.rate_hz, columns, np.tile(array.trims, parts)),
        health=make_health(
            spacings(array.positions),
            layout.references,
            columns,
            array.width * array.rotating_slots,
            bool(array.head),
            step_s,
        ),
        located=array.located,
        channels=make_channels(array.mics, step_s),
        reverberation=make_reverberation(array.mics, parts, timing),
        levels=levels,
        spatial=spatial,
        frame=_method_frame(levels, spatial),
        renderer=make_renderer(outputs, array.mics, bins, parts, timing.size // 2, hop / timing.rate_hz),
        synthesis=make_synthesis(timing.size, synthesis_window, hop, parts * outputs),
        limiter=make_limiter(timing.rate_hz, hop, 10 ** (config.volume_db / 20)),
        telemetry=make_telemetry(),
    )
