"""A pipeline's methods and stages. Each is loaded when the settings first ask for it, and then kept."""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rtsep.arrays.layout import Layout
from rtsep.assembly.plug_in import PlugIn, parameters_of
from rtsep.config import SETTINGS, Config, Setting
from rtsep.dsp.controls import AFTER_RENDER, BEFORE_ANALYSIS, BEFORE_ESTIMATE, MOST_PARAMETERS, Controls, set_hooks
from rtsep.dsp.faults import Fault
from rtsep.dsp.parameter import LiveSetting
from rtsep.dsp.pipeline import Pipeline
from rtsep.errors import InputError, PlugInError, unknown
from rtsep.hearing.fitting import is_calibrated
from rtsep.hearing.output_limit import ceilings
from rtsep.methods import table
from rtsep.methods.models import own_models
from rtsep.methods.setup import Setup
from rtsep.runtime.calls import compiled_call
from rtsep.runtime.uncompiled import address_of

if TYPE_CHECKING:
    from rtsep.assembly.hearing_aid import Fittings
    from rtsep.hearing.aid import Aid

MOST_STAGES = 8
RECONSTRUCTION = "rtsep.methods.weiss_ellis.reconstruct:make_reconstruction"
AWARENESS = "rtsep.hearing.awareness:make_awareness"
OWN_STEPS = (RECONSTRUCTION, AWARENESS)  # that follow any method
_MODELS_NEED = {
    "rvm": "--method rvm",
    "gmm": "--reconstruct",
    "learned": "an array and --method learned",
    "learned-everyone": "several channels and --method learned",
    "learned-mono": "one channel and --method learned",
}

log = logging.getLogger(__name__)


def check_models(config: Config, mics: int) -> None:
    """A model that would go unused is a mistake, unless the method reads none, as when it is compared with others."""
    read = table.row_for(config.method).model
    networks = ["learned", "learned-everyone"] if mics > 1 else ["learned-mono"]
    used = [*(networks if read == "learned" else [read]), "gmm" if config.reconstruct else None, "detector"]
    for kind, path in own_models(config).items():
        if read and kind not in used:
            raise InputError(f"{path} is a {kind} model, which needs {_MODELS_NEED.get(kind, 'a newer rtsep')}.")
        if kind in networks and mics > 1 and config.keeps_everyone != (kind == "learned-everyone"):
            use = "an azimuth or --follow" if kind == "learned" else "no azimuth"
            log.warning("%s is used only with %s. Until then, the shipped model is.", path, use)


class PlugIns:
    def __init__(self, config: Config, layout: Layout, pipeline: Pipeline, stages: Sequence[Any]) -> None:
        if len(stages) > MOST_STAGES:
            raise InputError(f"{len(stages)} stages were given, and the limit is {MOST_STAGES}.")
        check_models(config, layout.array.mics)
        self._layout, self._pipeline, self._fault = layout, pipeline, Fault()
        self._fault_words = np.frombuffer(self._fault, np.int64)  # type: ignore[call-overload]
        self._all: list[PlugIn] = []
        self._methods: list[tuple[Any, PlugIn]] = []  # each as it was given
        self._aid: PlugIn | None = None
        self._fittings: Fittings | None = None
        self.ceilings: list[float] = ceilings(config).tolist()
        self._stages = [self._new(f"The stage {table.name_of(stage)}") for stage in stages]
        for plug_in, stage in zip(self._stages, stages, strict=True):
            plug_in.load_stage(stage, Setup(config, layout), pipeline)
        self._echo = [self._echo_canceller()] if layout.array.playback_channels else []
        self._values: dict[Any, float] = {}  # by Parameter; a method's are remembered while another is in use

    def _new(self, title: str) -> PlugIn:
        self._all.append(PlugIn(title, len(self._all), self._fault))
        return self._all[-1]

    def _method(self, given: Any, config: Config) -> PlugIn:
        for known, plug_in in self._methods:
            if known is given or (isinstance(known, str) and known == given):
                return plug_in
        row, name = table.row_for(given), table.name_of(given)
        if row.needs_positions and not self._layout.array.located:
            raise InputError(
                f"The method {name} needs two microphones or more, at known positions. Name their array with --array."
            )
        plug_in = self._new(f"The method {name}")
        plug_in.load_method(
            row.factory if isinstance(given, str) else given, Setup(config, self._layout), self._pipeline
        )
        if row.cleans_treble and not config.binaural:  # a wearer must hear a high alarm
            self._clean_treble(plug_in)
        self._methods.append((given, plug_in))
        return plug_in

    def _clean_treble(self, method: PlugIn) -> None:
        pipeline, timing = self._pipeline, self._layout.timing
        if timing.all_frequency_hz.size > timing.frequency_hz.size:
            from rtsep.methods.learned.treble import make_treble, remove_steady  # only high rates need it

            treble = make_treble(pipeline.renderer, pipeline.controls, timing.hop / timing.rate_hz)
            method.hooks.append((AFTER_RENDER, compiled_call(remove_steady, treble, pipeline.analysis.spectra)))

    def _echo_canceller(self) -> PlugIn:
        from rtsep.echo.canceller import cancel_echo, make_echo_canceller, show_echo  # most runs need none of it

        array, pipeline, echo = self._layout.array, self._pipeline, self._new("The echo canceller")
        echo.state = make_echo_canceller(
            timing=self._layout.timing,
            playback=list(array.playback_channels),
            columns=pipeline.analysis.columns[: array.mics],
            rotation=pipeline.health.rotation,
            slots=pipeline.health.slots,
            last_part=pipeline.hop_in.shape[1] - array.width,
            reference=self._layout.references[0],
        )
        echo.hooks = [
            (BEFORE_ANALYSIS, compiled_call(cancel_echo, echo.state, pipeline.hop_in)),
            (BEFORE_ESTIMATE, compiled_call(show_echo, echo.state, pipeline.frame)),
        ]
        return echo

    def _hearing_aid(self, config: Config) -> list[PlugIn]:
        is_needed = config.is_fitted or is_calibrated(config) or config.own_voice_db
        if not self._aid and (is_needed or config.feedback not in (None, "off")):
            from rtsep.assembly.hearing_aid import Fittings, aid_hooks, make_aid  # most runs need none of it

            aid = self._new("The hearing aid")
            aid.state = make_aid(config, self._layout, self._pipeline)
            aid.hooks, aid.parameters = aid_hooks(aid.state, self._pipeline), parameters_of(aid.state)
            self._aid, self._fittings = aid, Fittings(aid.state)
        return [self._aid] if self._aid else []

    def in_use(self, config: Config) -> list[PlugIn]:
        """In the order in which their hooks at any one point run. Loading one may compile it."""
        methods = [self._method(config.method, config)]
        if config.reconstruct and not table.row_for(config.method).raw_input:
            methods.append(self._method(RECONSTRUCTION, config))
        if config.binaural and not table.row_for(config.method).raw_input:
            methods.append(self._method(AWARENESS, config))
        return [*methods, *self._echo, *self._stages, *self._hearing_aid(config)]

    @property
    def aid(self) -> Aid | None:
        return self._aid.state if self._aid else None

    def fade_in(self) -> None:
        """Bring a fitting's gain up from nothing again."""
        if self.aid and self.aid.loop.gain_db.any():
            self.aid.now.fade = 0.0

    @property
    def users_methods(self) -> dict[str, Any]:
        """Those that were given as code and are loaded, by name."""
        given = (method for method, _ in self._methods if table.is_code(method) and method not in OWN_STEPS)
        return {table.name_of(method): method for method in given}

    def declared(self, config: Config) -> dict[str, Setting]:
        """The parameters of the plug-ins in use. Two that declare one alike share it."""
        found: dict[str, Setting] = {}
        for plug_in in self.in_use(config):
            for name, parameter in plug_in.parameters.items():
                if not isinstance(parameter, LiveSetting):
                    setting = Setting(parameter.help, low=parameter.low, high=parameter.high, live=True)
                    if name in SETTINGS or found.setdefault(name, setting) != setting:
                        raise PlugInError(f"{plug_in.title} has a parameter {name}, but that name is taken. Rename it.")
        return found

    def with_parameters(self, config: Config, values: Mapping[str, Any]) -> Config:
        """`config`, holding every parameter in use: at its value here, or else at the one that it last had."""
        declared = self.declared(config)
        for name in values.keys() - declared.keys():
            if declared:
                raise unknown("parameter", name, declared)
            raise InputError(f"Unknown parameter {name!r}: the method and the stages in use declare none.")
        parameters = {
            name: declared[name].parse(name, values.get(name, self._values.get(parameter, parameter.default)))
            for plug_in in self.in_use(config)
            for name, parameter in plug_in.parameters.items()
            if name in declared
        }
        return config.replace(parameters=parameters or None)

    def fill(self, controls: Controls, config: Config) -> None:
        """Add the hooks, and the values of the parameters, which `config` holds."""
        plug_ins = self.in_use(config)
        controls.method = self._all.index(plug_ins[0])
        controls.raw_input = table.row_for(config.method).raw_input
        controls.dereverberate = table.row_for(config.method).dereverberates
        controls.ceilings[:] = self.ceilings
        if self._fittings:
            self._fittings.load(config)
            controls.fitting = self._fittings.table
        set_hooks(controls, [hook for plug_in in plug_ins for hook in plug_in.hooks])
        parameters = [item for plug_in in plug_ins for item in plug_in.parameters.items()]
        if len(parameters) > MOST_PARAMETERS:
            raise PlugInError(f"The plug-ins have {len(parameters)} parameters, and the limit is {MOST_PARAMETERS}.")
        controls.parameters = len(parameters)
        for index, (name, parameter) in enumerate(parameters):
            value = getattr(config, parameter.name) if isinstance(parameter, LiveSetting) else config.parameter(name)
            controls.parameter_address[index] = address_of(parameter.record)
            controls.parameter_value[index] = self._values[parameter] = value

    def self_contained(self, config: Config) -> Config:
        """The settings that were last filled in, with the fitting written out in place of its files' names."""
        return config.replace(**self._fittings.written_out) if self._fittings and config.is_fitted else config

    def check(self) -> None:
        """Raise the error of a plug-in that has failed."""
        if self._fault_words[0]:  # its cause: a record's field takes too long to read for every block
            self._all[self._fault.plug_in].raise_failure(self._fault.cause)
