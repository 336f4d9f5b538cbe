"""The one signal path. Live audio, files, pipes, evaluation and training all run through `process_hop`."""

from typing import NamedTuple

from rtsep.dsp.channels import Channels, examine_channels, join_channels
from rtsep.dsp.controls import (
    AFTER_LIMITER,
    AFTER_RENDER,
    AFTER_SYNTHESIS,
    BEFORE_ANALYSIS,
    BEFORE_ESTIMATE,
    BEFORE_LIMITER,
    ESTIMATE,
    Controls,
    receive,
    run_hooks,
    wants_everyone,
)
from rtsep.dsp.health import Health, count_distinct, examine, follow_slots
from rtsep.dsp.levels import Levels, normalise
from rtsep.dsp.limiter import Limiter, limit
from rtsep.dsp.method_frame import MethodFrame, pass_references
from rtsep.dsp.render import Renderer, remove_late, render, set_filter
from rtsep.dsp.reverberation import Reverberation, predict_late, switch_off
from rtsep.dsp.spatial.chain import Spatial, describe_directions, find_sources, find_talkers
from rtsep.dsp.stft import Analysis, Synthesis, analyse, synthesise
from rtsep.dsp.telemetry import Telemetry, report
from rtsep.runtime.jit import Real2, kernel
from rtsep.runtime.lanes import fill
from rtsep.runtime.records import Counter
from rtsep.runtime.ring import Ring, pop, push


class Pipeline(NamedTuple):
    hops_per_estimate: int
    hops: Counter  # so far
    control_ring: Ring
    controls: Controls  # in force
    input_ring: Ring
    output_ring: Ring  # starts one sample short of a hop, so that any block can be answered at once
    hop_in: Real2  # (hop, columns)
    samples: Real2  # (parts * outputs, hop)
    hop_out: Real2  # (hop, parts * outputs)
    analysis: Analysis
    health: Health
    located: bool  # the microphones' positions are known
    channels: Channels  # if not
    reverberation: Reverberation
    levels: Levels
    spatial: Spatial
    frame: MethodFrame  # shares its arrays with the states above
    renderer: Renderer
    synthesis: Synthesis
    limiter: Limiter
    telemetry: Telemetry


@kernel
def _prepare(p: Pipeline) -> None:
    """What every hop's spectra need, once it is known which microphones are in use."""
    if not p.located and not p.controls.raw_input:
        join_channels(p.channels, p.levels.references[0], p.analysis.spectra)
    if p.controls.dereverberate and p.frame.now.microphones > 1:
        predict_late(p.reverberation, p.analysis.spectra, p.levels.in_use)
    else:
        switch_off(p.reverberation)


@kernel
def _estimate(p: Pipeline) -> None:
    """Renew the filter from the latest spectra."""
    controls, levels, frame, spectra = p.controls, p.levels, p.frame, p.analysis.spectra
    method, floor, least_gain = controls.method, controls.floor, controls.least_gain
    step = p.hops.value // p.hops_per_estimate
    receive(p.control_ring, controls)

    if p.health.slots:
        follow_slots(p.health, p.hop_in, levels.in_use.size, p.analysis.columns)
    if p.located:
        new_reference = examine(p.health, spectra, levels)
    else:
        new_reference = examine_channels(p.channels, p.health, spectra, levels)
    _prepare(p)
    normalise(levels, spectra, p.reverberation.late)
    find_sources(p.spatial, levels, step, controls)

    references = p.health.home_references if controls.raw_input else levels.references
    start_afresh = step == 0 or new_reference or controls.method != method
    if start_afresh:
        pass_references(frame.weights, references)
    fill(frame.gain, 1.0)
    fill(frame.dry, 0.0)
    describe_directions(p.spatial, frame, controls.width_deg)
    frame.now.scale = levels.running.scale
    frame.now.microphones = 1 if p.channels.joined_s.sum() else count_distinct(p.health)  # mixed tracks are no array
    frame.now.restart = start_afresh or p.spatial.sector.now.jumped
    frame.now.everyone = wants_everyone(controls)
    frame.now.knows_speech = False
    run_hooks(controls, BEFORE_ESTIMATE)
    run_hooks(controls, ESTIMATE)
    find_talkers(p.spatial, levels, step, frame)

    fade = step > 0 and (frame.now.restart or controls.floor != floor or controls.least_gain != least_gain)
    set_filter(p.renderer, frame, spectra, references, controls, fade)
    report(
        p.telemetry,
        controls.version,
        frame.now,
        p.spatial,
        levels.mic_power,
        p.health.fault,
        p.renderer.before,
        p.renderer.after,
    )


@kernel
def process_hop(p: Pipeline) -> None:
    """`hop_in` to `hop_out`."""
    controls = p.controls
    if p.hops.value == 0:
        receive(p.control_ring, controls)
    run_hooks(controls, BEFORE_ANALYSIS)
    analyse(p.analysis, p.hop_in, not controls.raw_input)
    if p.hops.value % p.hops_per_estimate == 0:
        _estimate(p)
    else:
        _prepare(p)
    render(p.renderer, p.analysis.spectra)
    if p.reverberation.hops.value:
        remove_late(p.renderer, p.reverberation.late)
    run_hooks(controls, AFTER_RENDER)
    synthesise(p.synthesis, p.renderer.spectra, p.samples)
    run_hooks(controls, AFTER_SYNTHESIS)
    run_hooks(controls, BEFORE_LIMITER)
    limit(p.limiter, p.samples, p.levels.references.size, controls.volume, controls.ceilings)
    run_hooks(controls, AFTER_LIMITER)
    for signal in range(len(p.samples)):
        for n in range(len(p.hop_out)):
            p.hop_out[n, signal] = p.samples[signal, n]
    p.hops.value += 1


@kernel
def process_block(p: Pipeline, block: Real2, out: Real2) -> None:
    """Any number of samples in, as many out."""
    hop = len(p.hop_in)
    for start in range(0, len(block), hop):
        push(p.input_ring, block[start : start + hop])
        if pop(p.input_ring, p.hop_in):
            process_hop(p)
            push(p.output_ring, p.hop_out)
        pop(p.output_ring, out[start : start + hop])
