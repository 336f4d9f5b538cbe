"""What PulseAudio and PipeWire offer: a microphone that other programs can choose, and a copy of what they play."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator

from rtsep.errors import DeviceError

SOURCE, SINK = "rtsep", "rtsep_feed"
DEVICE = "pulse"  # ALSA's door to the sound server, which reads PULSE_SINK and PULSE_SOURCE as it opens
PLAYBACK = "@DEFAULT_MONITOR@"


def _pactl(*arguments: str) -> str:
    if not shutil.which("pactl"):
        raise DeviceError(
            "A virtual microphone needs PulseAudio or PipeWire: sudo apt install pulseaudio-utils libasound2-plugins. "
            "For macOS and Windows, see docs/live.md."
        )
    try:
        return subprocess.run(["pactl", *arguments], capture_output=True, text=True, timeout=3, check=True).stdout
    except subprocess.SubprocessError as error:
        cause = str(getattr(error, "stderr", "") or "no answer").strip().splitlines()[0]
        raise DeviceError(f"The sound server would not make a virtual microphone: {cause}.") from None


def _modules() -> list[str]:
    return [line.split()[0] for line in _pactl("list", "short", "modules").splitlines() if SINK in line]


def ensure(rate_hz: int, channels: int) -> None:
    """Make the microphone, unless it is still there from before a reconnection or a kill."""
    if not _modules():
        format = f"rate={rate_hz}", f"channels={channels}", "format=float32le"
        _pactl(
            "load-module",
            "module-null-sink",
            f"sink_name={SINK}",
            *format,
            f"sink_properties=device.description={SINK}",
        )
        _pactl(
            "load-module",
            "module-remap-source",
            f"master={SINK}.monitor",
            f"source_name={SOURCE}",
            f"source_properties=device.description={SOURCE}",
        )


@contextlib.contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    previous, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        del os.environ[name]
        os.environ.update({name: previous} if previous else {})


def hearing_playback() -> contextlib.AbstractContextManager[None]:
    """While this lasts, DEVICE opens for input on what the computer is playing."""
    return _environment("PULSE_SOURCE", PLAYBACK)


@contextlib.contextmanager
def virtual_microphone(rate_hz: int, channels: int) -> Iterator[None]:
    """While this lasts, what is played to DEVICE comes out of the microphone SOURCE."""
    try:
        ensure(rate_hz, channels)
        with _environment("PULSE_SINK", SINK):
            yield
    finally:
        with contextlib.suppress(DeviceError):
            for module in reversed(_modules()):
                _pactl("unload-module", module)
