"""What the page is told, and what it may ask."""

import dataclasses
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtsep.assembly.build import width_for
from rtsep.control.session import Session, pick
from rtsep.errors import InputError, RtsepError
from rtsep.methods.table import named_methods

SHOWN_BINS = 128


def introduction(session: Session, audible: bool) -> dict[str, Any]:
    processor = session.processor
    array, grid = processor.layout.array, processor.layout.grid
    controls = {name: dataclasses.asdict(setting) for name, setting in processor.live_settings.items()}
    suited = [name for name, method in named_methods().items() if array.located or not method.needs_positions]
    controls["method"] |= {"kind": "choice", "choices": [*suited, *processor.plug_ins.users_methods]}
    return {
        "array": array.name,
        "positions": (array.positions - array.positions.mean(0)).tolist(),
        "channels": array.channels,
        "start_deg": grid.start_deg,
        "span_deg": grid.span_deg,
        "rate_hz": processor.rate_hz,
        "outputs": processor.outputs,
        "top_hz": processor.layout.timing.frequency_hz[-1],
        "audible": audible,
        "controls": controls,
        "parameters": list(processor.config.parameters or ()),
    }


def _coarse(levels_db: NDArray[np.float32]) -> list[int]:
    return levels_db.reshape(SHOWN_BINS, -1).max(1).round().astype(int).tolist()


def state(session: Session) -> dict[str, Any]:
    now, config = session.processor.snapshot(), session.processor.config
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
        "settings": config.live_values() | {"width_deg": width_for(config, session.processor.layout.array)},
        "recording": str(session.recorder.folder) if session.recorder and session.recorder.is_open else None,
        **session.status(),
    }


def answer(session: Session, message: str | bytes) -> dict[str, Any] | None:
    """Carry out one request. The page never names a file: a recording gets a new folder where rtsep was started."""
    try:
        ((verb, argument),) = json.loads(message).items()
        if verb == "set":
            session.processor.set_by_name(**argument)
        elif verb == "pick":
            pick(session.processor, argument)
        elif verb == "record" and argument:
            session.start_recording(Path(time.strftime("rtsep-recording-%Y%m%d-%H%M%S")))
        elif verb == "record":
            session.stop_recording()
        elif verb == "save":
            return {"config": session.settings().to_yaml()}
        else:
            raise InputError("Unknown request.")
    except (RtsepError, OSError) as error:
        return {"error": str(error)}
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {"error": "The request is malformed."}
    return None
