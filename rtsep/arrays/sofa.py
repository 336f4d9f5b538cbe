"""Read a head, or any array with measured responses, from a SOFA file (AES69)."""

import logging
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rtsep.arrays.geometry import MicArray
from rtsep.arrays.heads import Floats, Measured, unit_vectors
from rtsep.arrays.steering import plane_wave_leads
from rtsep.errors import InputError
from rtsep.parsing.storage import note_input

LONGEST_S = 0.008  # of each response, from the first arrival: later sound is the room, not the head
LEAD_S = 0.0005
MOST_VALUES = 100_000_000

log = logging.getLogger(__name__)


def _cartesian(variable: Any, values: Floats) -> Floats:
    if np.asarray(variable.attrs.get("Type", "cartesian")).astype(str).item().lower() == "spherical":
        return unit_vectors(values[:, 0], values[:, 1]) * values[:, 2:]
    return values


def _is_mirrored(directions: Floats, positions: Floats, arrivals: Floats) -> bool:
    """Sound must reach the microphones that face it first."""
    nearer = plane_wave_leads(positions, directions)
    earlier = arrivals.mean(1, keepdims=True) - arrivals
    return bool((nearer * earlier).sum() < -0.5 * np.linalg.norm(nearer) * np.linalg.norm(earlier))


def read_sofa(path: Path) -> MicArray:
    note_input(path)
    try:
        with h5py.File(path) as file:
            shape = file["Data.IR"].shape
            if len(shape) != 3 or shape[0] < 2 or np.prod(shape) > MOST_VALUES:
                raise InputError(
                    f"{path}: Data.IR has shape {shape}. rtsep needs (directions, receivers, taps), "
                    f"with two directions or more and at most {MOST_VALUES:,} values."
                )
            impulses = file["Data.IR"][:].astype(np.float32)
            rate_hz = float(file["Data.SamplingRate"][0])
            delays = np.broadcast_to(file["Data.Delay"][:] if "Data.Delay" in file else 0.0, shape[:2])
            receivers = file["ReceiverPosition"]
            positions = _cartesian(receivers, receivers[:].reshape(shape[1], 3, -1)[..., 0])
            sources = _cartesian(file["SourcePosition"], file["SourcePosition"][:].reshape(shape[0], 3))
    except InputError:
        raise
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a SOFA file of impulse responses by direction: {error}") from None
    distances = np.linalg.norm(sources, axis=1, keepdims=True)
    if not (np.isfinite(impulses).all() and impulses.any() and (distances > 0).all() and rate_hz >= 8000):
        raise InputError(f"{path}: its responses, source positions or sample rate are empty or not finite.")
    directions = sources / distances
    onsets = (np.abs(impulses) > 0.3 * np.abs(impulses).max(2, keepdims=True)).argmax(2)
    is_mirrored = _is_mirrored(directions, positions, onsets + delays)
    if is_mirrored and positions[0, 1] < 0:  # the first receiver is the left ear, but older files put it on the right
        log.warning("%s lists its left receiver at negative y. rtsep has flipped the receivers.", path.name)
        positions = positions * [1, -1, 1]
    elif is_mirrored:
        log.warning("%s: its azimuths run clockwise, against its own delays. rtsep has mirrored them.", path.name)
        directions *= [1, -1, 1]
    first = max(int(onsets.min() - LEAD_S * rate_hz), 0)
    impulses = impulses[..., first : first + int(LONGEST_S * rate_hz)]
    impulses /= np.sqrt((impulses**2).sum(2).mean())
    return MicArray(
        path.name, positions, head=Measured(directions, impulses, delays - np.median(onsets + delays) + first, rate_hz)
    )
