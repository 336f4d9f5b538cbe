"""Open a device for its raw audio."""

from rtsep.arrays.geometry import MicArray
from rtsep.assembly.build import array_for
from rtsep.config import Config
from rtsep.live import portaudio
from rtsep.live.portaudio import SOUND_SERVERS, Choice
from rtsep.live.recognise import connect, recognise
from rtsep.live.stream import USUAL_RATES_HZ, Connection, negotiate


def connect_without_array(
    source: portaudio.Device, sink: portaudio.Device, rate_hz: int | None, block: int = 0
) -> Connection:
    """To every input channel; of a sound server, to two at most."""
    channels = min(source.inputs, 2) if source.name in SOUND_SERVERS else source.inputs
    return negotiate(source, sink, [channels], [rate_hz] if rate_hz else [source.rate_hz, *USUAL_RATES_HZ], block)


def open_microphones(config: Config, choice: Choice, rate_hz: int | None) -> tuple[Connection, MicArray | None]:
    """A connection to every channel of the input, and its array if that is named or recognised."""
    config, source = recognise(config, choice)
    sink = portaudio.find(source.index if source.outputs else None, "output")
    if config.array is not None:
        connection = connect(array_for(config), source, sink, rate_hz, 0)
        return connection, array_for(config, connection.channels, spare_channels=True)
    return connect_without_array(source, sink, rate_hz), None
