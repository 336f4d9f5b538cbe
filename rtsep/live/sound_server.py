"""What PulseAudio and PipeWire offer: a microphone that other programs can choose, and a copy of what they play."""

import contextlib
import dataclasses
import shutil
import subprocess
from collections.abc import Iterator

from rtsep.errors import DeviceError
from rtsep.live import portaudio
from rtsep.live.portaudio import Device

SOURCE, SINK = "rtsep", "rtsep_feed"
PLAYBACK = "@DEFAULT_MONITOR@"


def pactl(*arguments: str) -> str:
    if not shutil.which("pactl"):
        raise DeviceError(
            "A virtual microphone needs PulseAudio or PipeWire: sudo apt install pulseaudio-utils libasound2-plugins. "
            "For macOS and Windows, see docs/live.md."
        )
    try:
        return subprocess.run(["pactl", *arguments], capture_output=True, text=True, timeout=3, check=True).stdout
    except subprocess.SubprocessError as error:
        cause = str(getattr(error, "stderr", "") or "no answer").strip().splitlines()[0]
        raise DeviceError(f"The sound server refused: {cause}.") from None


def modules(naming: str) -> list[tuple[str, str]]:
    """The number and the description of each module that is loaded with this among its arguments."""
    lines = pactl("list", "short", "modules").splitlines()
    return [(line.split()[0], line) for line in lines if naming in line and line[:1].isdecimal()]


def ensure(rate_hz: int, channels: int) -> None:
    """Make the microphone, unless it is still there from before a reconnection or a kill."""
    if not modules(SINK):
        format = f"rate={rate_hz}", f"channels={channels}", "format=float32le"
        pactl(
            "load-module",
            "module-null-sink",
            f"sink_name={SINK}",
            *format,
            f"sink_properties=device.description={SINK}",
        )
        pactl(
            "load-module",
            "module-remap-source",
            f"master={SINK}.monitor",
            f"source_name={SOURCE}",
            f"source_properties=device.description={SOURCE}",
        )


def feed() -> Device:
    """The output that leads to the virtual microphone."""
    names = {device.name for device in portaudio.devices()}
    door = "pipewire" if "pipewire" in names and "pulse" not in names else "pulse"
    return dataclasses.replace(portaudio.find(door, "output"), source=SINK)


def playback() -> Device:
    """The input that hears what the computer is playing."""
    return dataclasses.replace(portaudio.find("pulse", "input"), source=PLAYBACK)


@contextlib.contextmanager
def virtual_microphone(rate_hz: int, channels: int) -> Iterator[None]:
    """While this lasts, what is played to SINK comes out of the microphone SOURCE."""
    try:
        ensure(rate_hz, channels)
        yield
    finally:
        with contextlib.suppress(DeviceError):
            for module, _ in reversed(modules(SINK)):
                pactl("unload-module", module)
