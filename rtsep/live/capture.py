"""Open a device for its raw audio."""

import contextlib
from collections.abc import Iterator

from rtsep.arrays.geometry import MicArray
from rtsep.assembly.build import array_for
from rtsep.config import Config
from rtsep.live import portaudio
from rtsep.live.portaudio import NO_OUTPUT, SOUND_SERVERS, Choice
from rtsep.live.recognise import connect, finding_input
from rtsep.live.stream import USUAL_RATES_HZ, Connection, negotiate


def connect_without_array(
    source: portaudio.Device, sink: portaudio.Device, rate_hz: int | None, block: int = 0
) -> Connection:
    """To every input channel; of a sound server, to two at most."""
    channels = min(source.inputs, 2) if source.name in SOUND_SERVERS else source.inputs
    return negotiate(source, sink, [channels], [rate_hz] if rate_hz else [source.rate_hz, *USUAL_RATES_HZ], block)


@contextlib.contextmanager
def open_microphones(
    config: Config, choice: Choice, rate_hz: int | None
) -> Iterator[tuple[Connection, MicArray | None]]:
    """A connection to every channel of the input and to no output, and its array if that is named or recognised."""
    with finding_input(config, choice) as (config, source, _):
        if config.array is None:
            yield connect_without_array(source, NO_OUTPUT, rate_hz), None
        else:
            connection = connect(array_for(config), source, NO_OUTPUT, rate_hz, 0)
            yield connection, array_for(config, connection.channels, spare_channels=True)
