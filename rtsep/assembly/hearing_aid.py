"""From settings to the hearing aid's state and hooks."""

import numpy as np

from rtsep.arrays.layout import Layout
from rtsep.config import Config
from rtsep.dsp.controls import AFTER_LIMITER, AFTER_RENDER, BEFORE_ANALYSIS, Hook
from rtsep.dsp.parameter import LiveSetting
from rtsep.dsp.pipeline import Pipeline
from rtsep.dsp.windows import windows
from rtsep.hearing.aid import FADE_IN_S, Aid, Output, after_limiter, after_render, before_analysis
from rtsep.hearing.canceller import make_canceller
from rtsep.hearing.compressor import LEVELS_DB, make_compressor
from rtsep.hearing.fitting import digital_gains
from rtsep.hearing.howl import make_howl_guard
from rtsep.hearing.own_voice import make_own_voice
from rtsep.hearing.prescriptions import CENTRES_HZ
from rtsep.runtime.calls import compiled_call


def make_aid(config: Config, layout: Layout, pipeline: Pipeline) -> Aid:
    timing, outputs, fitted = layout.timing, len(layout.references), config.audiogram is not None
    table = digital_gains(config, LEVELS_DB) if fitted else np.zeros((outputs, CENTRES_HZ.size, 2))
    power_scale = 2 / timing.size / (windows(timing)[0] ** 2).sum()
    feedback = config.feedback or ("guard" if fitted else "off")
    columns = pipeline.analysis.columns[: layout.array.mics]
    return Aid(
        hops_per_estimate=timing.hops_per_estimate,
        fitted=fitted,
        guards=feedback != "off",
        cancels=feedback == "cancel",
        fade_step=timing.hop / timing.rate_hz / FADE_IN_S,
        own_voice_db=LiveSetting("own_voice_db"),
        compressor=make_compressor(
            table, CENTRES_HZ, timing.all_frequency_hz, config.link_ears, power_scale, timing.step_s
        ),
        own_voice=make_own_voice(timing.step_s),
        guard=make_howl_guard(timing.step_s),
        canceller=make_canceller(columns, outputs, timing.size, timing.hop, timing.rate_hz),
        now=Output(fade=0.0 if fitted else 1.0),
        hops=pipeline.hops,
        controls=pipeline.controls,
        heard=pipeline.renderer.before,
        limiter=pipeline.limiter.held,
    )


def aid_hooks(aid: Aid, pipeline: Pipeline) -> list[Hook]:
    hooks = [(BEFORE_ANALYSIS, compiled_call(before_analysis, aid, pipeline.hop_in))] if aid.cancels else []
    return [
        *hooks,
        (AFTER_RENDER, compiled_call(after_render, aid, pipeline.renderer.spectra)),
        (AFTER_LIMITER, compiled_call(after_limiter, aid, pipeline.samples)),
    ]
