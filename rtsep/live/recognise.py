"""Match sound devices to presets by name, and agree on terms with them."""

import logging
import re

from rtsep.arrays.array_files import load_array, presets
from rtsep.arrays.geometry import MicArray
from rtsep.assembly.build import array_for
from rtsep.config import Config
from rtsep.dsp.telemetry import MOST_MICS
from rtsep.errors import DeviceError, InputError
from rtsep.live import portaudio
from rtsep.live.portaudio import SOUND_SERVERS, Choice, Device
from rtsep.live.stream import USUAL_RATES_HZ, Connection, negotiate

log = logging.getLogger(__name__)


class AmbiguousArrayError(InputError):
    def __init__(self, device: Device, names: list[str]) -> None:
        super().__init__(f"{device.name} could be {' or '.join(names)}. Say which with --array.")
        self.names = names


def _is(device: Device, array: MicArray) -> bool:
    return device.inputs > 0 and any(name.lower() in device.name.lower() for name in array.device_names)


def presets_by_device(devices: list[Device]) -> dict[Device, list[str]]:
    arrays = {name: load_array(name) for name in presets()}
    return {device: [name for name, array in arrays.items() if _is(device, array)] for device in devices}


def lasting_name(device: Device) -> str:
    """What finds the device again after it is plugged in anew: its index and card number may change."""
    return (
        re.sub(r" \(hw:\d+,\d+\)$", "", device.name) if "(hw:" in device.name else f"{device.name}, {device.host_api}"
    )


def recognise(config: Config, choice: Choice) -> tuple[Config, Device]:
    """Find the input from the array, or the array from the input, whichever was not given."""
    if config.array is not None or config.channel is not None:
        array = array_for(config)
        named = [device for device in portaudio.devices() if _is(device, array)] if choice is None else []
        return config, max(named, key=lambda device: device.inputs) if named else portaudio.find(choice, "input")
    candidates = portaudio.devices() if choice is None else [portaudio.find(choice, "input")]
    known = {device: names for device, names in presets_by_device(candidates).items() if names}
    if not known:
        return config, portaudio.find(choice, "input")
    device = max(known, key=lambda device: device.inputs)
    if len(known[device]) > 1:
        raise AmbiguousArrayError(device, known[device])
    log.info("Recognised %s as %s.", device.name, known[device][0])
    return config.replace(array=known[device][0]), device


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
    if not counts and source.inputs != array.mics:
        hint = array.notes.get("hint", "Choose the array's device with --input; `rtsep devices` lists them.")
        raise DeviceError(
            f"{source.name} has {source.inputs} input channels, but {array.name} needs {array.width}. {hint}"
        )
    rates_hz = [rate_hz] if rate_hz else [array.rate_hz or source.rate_hz, source.rate_hz, *USUAL_RATES_HZ]
    return negotiate(source, sink, counts or [array.mics], rates_hz, block)
