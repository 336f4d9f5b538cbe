"""Match sound devices to presets by name, and agree on terms with them."""

import contextlib
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from rtsep.arrays.array_files import load_array, presets
from rtsep.arrays.geometry import MicArray
from rtsep.assembly.build import array_for
from rtsep.config import Config
from rtsep.dsp.telemetry import MOST_MICS
from rtsep.errors import DeviceError, InputError
from rtsep.live import portaudio, server_input
from rtsep.live.portaudio import SOUND_SERVERS, Choice, Device
from rtsep.live.server_input import Microphone, ServerInput, better_profile
from rtsep.live.stream import USUAL_RATES_HZ, Connection, negotiate

CHOOSE_INPUT = "Choose the array's device with --input; `rtsep devices` lists them."

log = logging.getLogger(__name__)


class AmbiguousArrayError(InputError):
    def __init__(self, device: Device, names: list[str]) -> None:
        super().__init__(f"{device.title} could be {' or '.join(names)}. Say which with --array.")
        self.names = names


def _plain(name: str) -> str:
    """Sound servers and ALSA's short names leave out or change the spaces and dashes."""
    return re.sub(r"[\W_]", "", name.lower())


def _is(device: Device, array: MicArray) -> bool:
    return device.inputs > 0 and any(_plain(name) in _plain(device.title) for name in array.device_names)


def presets_by_device(devices: list[Device]) -> dict[Device, list[str]]:
    arrays = {name: load_array(name) for name in presets()}
    return {device: [name for name, array in arrays.items() if _is(device, array)] for device in devices}


def lasting_name(device: Device) -> str:
    """What finds the device again after it is plugged in anew: its index and card number may change."""
    return (
        re.sub(r" \(hw:\d+,\d+\)$", "", device.name) if "(hw:" in device.name else f"{device.name}, {device.host_api}"
    )


def _widest(devices: Iterable[Device]) -> Device:
    return max(devices, key=lambda device: (device.inputs, -device.slowness))


def _recognise(config: Config, candidates: list[Device]) -> tuple[Config, Device | None]:
    """Find the input from the array, or the array from the input, whichever was not given."""
    if config.array is not None or config.channel is not None:
        array = array_for(config)
        named = [device for device in candidates if _is(device, array)]
        return config, _widest(named) if named else None
    known = {device: names for device, names in presets_by_device(candidates).items() if names}
    if not known:
        return config, None
    device = _widest(known)
    if len(known[device]) > 1:
        raise AmbiguousArrayError(device, known[device])
    log.info("Recognised %s as %s.", device.title, known[device][0])
    return config.replace(array=known[device][0]), device


class Input(NamedTuple):
    config: Config  # with the array, if it was recognised
    device: Device
    server: ServerInput | None


def _behind_server(config: Config, door: Device, microphones: list[Microphone]) -> Input:
    described = {
        replace(door, inputs=len(each.positions), description=each.description): each for each in microphones[::-1]
    }
    config, recognised = _recognise(config, list(described)[::-1])
    microphone = described[recognised] if recognised else microphones[0]
    count = len(microphone.positions)
    array = expected_array(config, replace(door, inputs=count))
    if count < array.width and ((command := better_profile(microphone, array.width)) or count != array.mics):
        advice = f"Choose a profile with more: {command}" if command else array.notes.get("hint", CHOOSE_INPUT)
        raise DeviceError(
            f"{microphone.description} gives {count} channels, but {array.name} needs {array.width}. {advice}"
        )
    if any(device.name == "pulse" for device in portaudio.devices()):
        door = portaudio.find("pulse", "input")  # PipeWire's own door can stall beside an output through this one
    server = ServerInput(microphone, min(count, array.width))
    return Input(config, server.through(door), server)


@contextlib.contextmanager
def finding_input(config: Config, choice: Choice) -> Iterator[Input]:
    config, device = _recognise(config, portaudio.devices() if choice is None else [portaudio.find(choice, "input")])
    device = device or portaudio.find(choice, "input")
    microphones = server_input.microphones() if device.name in SOUND_SERVERS and device.name != "sysdefault" else []
    found = _behind_server(config, device, microphones) if microphones else Input(config, device, None)
    with found.server.kept() if found.server else contextlib.nullcontext():
        yield found


def expected_array(config: Config, source: Device) -> MicArray:
    """With no array, every channel is a microphone. A sound server offers many more than it has, so it gives two."""
    if config.array is not None or config.channel is not None:
        return array_for(config)
    channels = min(source.inputs, 2 if source.name in SOUND_SERVERS else MOST_MICS)
    return array_for(
        config, min(max(channels, *(each + 1 for each in config.playback_channels or (0,))), source.inputs)
    )


def connect(array: MicArray, source: Device, sink: Device, rate_hz: int | None, block: int) -> Connection:
    """Open all the channels that the array's device has, or as near to that as this one allows."""
    counts = [count for count in (array.width, source.inputs) if array.width <= count <= source.inputs]
    counts = counts[:1] if source.name in SOUND_SERVERS else counts
    counts = [source.inputs] if source.source else counts
    if not counts and source.inputs != array.mics:
        hint = array.notes.get("hint", CHOOSE_INPUT)
        raise DeviceError(
            f"{source.name} has {source.inputs} input channels, but {array.name} needs {array.width}. {hint}"
        )
    rates_hz = [rate_hz] if rate_hz else [array.rate_hz or source.rate_hz, source.rate_hz, *USUAL_RATES_HZ]
    return negotiate(source, sink, counts or [array.mics], rates_hz, block)
