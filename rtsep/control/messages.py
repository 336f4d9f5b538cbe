"""What the page is told, and what it may ask."""

import dataclasses
import itertools
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtsep.assembly.build import width_for
from rtsep.config import Config
from rtsep.control.session import Session, pick
from rtsep.errors import InputError, RtsepError
from rtsep.files.recorder import Recorder
from rtsep.hearing.prescriptions import CENTRES_HZ
from rtsep.methods.table import named_methods, row_for
from rtsep.processor import Processor

SHOWN_BINS = 128


def introduction(session: Session, audible: bool) -> dict[str, Any]:
    processor = session.processor
    array, grid = processor.layout.array, processor.layout.grid
    controls = {name: dataclasses.asdict(setting) for name, setting in processor.live_settings.items()}
    suited = {name: row.summary for name, row in named_methods().items() if array.located or not row.needs_positions}
    controls["method"] |= {"kind": "choice", "choices": [*suited, *processor.plug_ins.users_methods]}
    return {
        "array": array.name if array.located else None,
        "positions": (array.positions - array.positions.mean(0)).tolist(),
        "on_a_head": array.head is not None,
        "channels": array.channels,
        "hears_playback": bool(array.playback_channels),
        "start_deg": grid.start_deg,
        "span_deg": grid.span_deg,
        "rate_hz": processor.rate_hz,
        "outputs": processor.outputs,
        "top_hz": processor.layout.timing.frequency_hz[-1],
        "bands_hz": CENTRES_HZ[_shown_bands(processor)].tolist(),
        "audible": audible,
        "controls": controls,
        "methods": suited,
        "parameters": list(processor.config.parameters or ()),
    }


def _shown_bands(processor: Processor) -> NDArray[np.bool_]:
    return processor.rate_hz / 2 >= CENTRES_HZ


def _gains_db(processor: Processor, config: Config) -> list[list[int]] | None:
    """For each ear and band, if there is a fitting."""
    if not (aid := processor.plug_ins.aid) or not config.is_fitted:
        return None
    return (aid.loop.gain_db[:, _shown_bands(processor)] + config.volume_db).round().astype(int).tolist()


def _steers(processor: Processor, config: Config) -> bool:
    return processor.layout.array.located and not row_for(config.method).ignores_direction


def _applying(processor: Processor, config: Config) -> list[str]:
    """The live settings that would change the sound now."""
    steers, separates = _steers(processor, config), not row_for(config.method).raw_input
    only_if = {
        "width_deg": steers and not config.keeps_everyone,
        "lock_on": steers and config.azimuth_deg is not None,
        "yaw_deg": steers,
        "max_attenuation_db": separates,
        "reconstruct": separates,
        "profile": separates,
        "smoothing": config.method == "smoothed",
        "awareness_db": separates and config.binaural,
        "prescription": config.audiogram is not None,
        "own_voice_db": processor.layout.array.head is not None or config.is_fitted or config.own_voice_db > 0,
    }
    return [name for name in config.live_values() if only_if.get(name, True)]


def _recording(recorder: Recorder | None) -> dict[str, Any] | None:
    if not recorder:
        return None
    folder = str(recorder.folder.resolve())
    return {"folder": folder, "seconds": recorder.seconds, "is_open": recorder.is_open, "failure": recorder.failure}


def _new_folder() -> Path:
    """Where rtsep was started: the page never names a file."""
    name = time.strftime("rtsep-recording-%Y%m%d-%H%M%S")
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(folder for folder in map(Path, names) if not folder.exists())


def _coarse(levels_db: NDArray[np.float32]) -> list[int]:
    return levels_db.reshape(SHOWN_BINS, -1).max(1).round().astype(int).tolist()


def state(session: Session) -> dict[str, Any]:
    processor = session.processor
    now, config = processor.snapshot(), processor.config
    return {
        "talkers": [vars(talker) for talker in now.talkers],
        "components": [vars(each) for each in now.components],
        "sector_deg": now.sector_deg,
        "has_echo": now.has_echo,
        "beam_deg": now.beam_deg,
        "histogram": now.histogram.astype(float).round(4).tolist(),
        "before": _coarse(now.before_db),
        "after": _coarse(now.after_db),
        "levels": now.levels_db.round().tolist(),
        "faults": now.faults,
        "settings": config.live_values() | {"width_deg": width_for(config, processor.layout.array)},
        "steers": _steers(processor, config),
        "applies": _applying(processor, config),
        "comparing": processor.comparing,
        "gains_db": _gains_db(processor, config),
        "recording": _recording(session.recorder),
        **session.status(),
    }


def answer(session: Session, message: str | bytes) -> dict[str, Any] | None:
    """Carry out one request."""
    try:
        ((verb, argument),) = json.loads(message).items()
        if verb == "set":
            session.processor.set_by_name(**argument)
        elif verb == "pick":
            pick(session.processor, argument)
        elif verb == "compare":
            session.processor.comparing = bool(argument)
        elif verb == "record" and argument:
            session.start_recording(_new_folder())
        elif verb == "record":
            session.stop_recording()
        elif verb == "save":
            return {"config": session.settings().to_yaml()}
        else:
            raise InputError("Unknown request.")
    except (RtsepError, OSError) as error:
        return {"error": str(error)}
    except ValueError, TypeError, AttributeError, RecursionError:
        return {"error": "The request is malformed."}
    return None
