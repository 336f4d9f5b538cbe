"""From settings to the hearing aid's state and hooks."""

from typing import Any

from rtsep.arrays.layout import Layout
from rtsep.config import FITTING_SETTINGS, Config
from rtsep.dsp.controls import AFTER_LIMITER, AFTER_RENDER, AFTER_SYNTHESIS, BEFORE_ANALYSIS, Hook
from rtsep.dsp.parameter import LiveSetting
from rtsep.dsp.pipeline import Pipeline
from rtsep.dsp.windows import windows
from rtsep.hearing.aid import FADE_IN_S, Aid, Output, after_limiter, after_render, after_synthesis, before_analysis
from rtsep.hearing.canceller import make_canceller
from rtsep.hearing.compressor import LEVELS_DB, TABLES, make_bands, make_compressor
from rtsep.hearing.equaliser import make_equaliser
from rtsep.hearing.fitting import digital_gains, written_out
from rtsep.hearing.howl import Loop, make_howl_guard
from rtsep.hearing.output_limit import greatest_db_fs
from rtsep.hearing.own_voice import make_own_voice
from rtsep.hearing.prescriptions import CENTRES_HZ
from rtsep.hearing.shift import make_shifter
from rtsep.runtime.calls import compiled_call
from rtsep.runtime.jit import aligned, zeros


def make_aid(config: Config, layout: Layout, pipeline: Pipeline) -> Aid:
    timing, ears, bands, signals = layout.timing, len(layout.references), CENTRES_HZ.size, len(pipeline.samples)
    power_scale = 2 / timing.size / (windows(timing)[0] ** 2).sum()
    columns, cancels = pipeline.analysis.columns[: layout.array.mics], config.feedback == "cancel"
    return Aid(
        hops_per_estimate=timing.hops_per_estimate,
        guards=config.feedback != "off",
        cancels=cancels,
        fade_step=timing.hop / timing.rate_hz / FADE_IN_S,
        greatest_db=aligned(greatest_db_fs(config)),
        own_voice_db=LiveSetting("own_voice_db"),
        bands=make_bands(CENTRES_HZ, timing.all_frequency_hz, power_scale),
        loop=Loop(heard=zeros(ears, bands), rendered=zeros(ears, bands), gain_db=zeros(ears, bands)),
        compressor=make_compressor(ears, bands, config.link_ears, timing.step_s),
        own_voice=make_own_voice(timing.step_s),
        guard=make_howl_guard(bands, timing.step_s),
        equaliser=make_equaliser(CENTRES_HZ, ears, signals, timing.rate_hz, timing.hop, timing.hops_per_estimate),
        shifter=make_shifter(signals, timing.rate_hz, cancels),
        canceller=make_canceller(columns, ears, timing.size, timing.hop, timing.rate_hz),
        now=Output(fade=0.0 if config.is_fitted and not pipeline.hops.value else 1.0),
        hops=pipeline.hops,
        controls=pipeline.controls,
        heard=pipeline.analysis.spectra,
        references=pipeline.renderer.references,
        limiter=pipeline.limiter.held,
    )


def aid_hooks(aid: Aid, pipeline: Pipeline) -> list[Hook]:
    hooks = [
        (AFTER_RENDER, compiled_call(after_render, aid, pipeline.renderer.spectra)),
        (AFTER_SYNTHESIS, compiled_call(after_synthesis, aid, pipeline.samples)),
    ]
    if aid.cancels:
        hooks.append((BEFORE_ANALYSIS, compiled_call(before_analysis, aid, pipeline.hop_in)))
        hooks.append((AFTER_LIMITER, compiled_call(after_limiter, aid, pipeline.samples)))
    return hooks


class Fittings:
    """Hands each new fitting to the compressor."""

    def __init__(self, aid: Aid) -> None:
        self._tables, self._given = aid.compressor.tables, list[Any]()
        self.table = 0  # that holds the latest
        self.written_out: dict[str, Any] = {}  # its settings, with no file's name in them

    def load(self, config: Config) -> None:
        given = [getattr(config, name) for name in FITTING_SETTINGS]
        if given != self._given:
            settings = written_out(config)
            self._tables[(self.table + 1) % TABLES] = digital_gains(config.replace(**settings), LEVELS_DB)
            self.table, self._given, self.written_out = (self.table + 1) % TABLES, given, settings
