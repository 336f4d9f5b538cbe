"""A microphone that other programs can choose, on PulseAudio or PipeWire."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator

from rtsep.errors import DeviceError

SOURCE, SINK = "rtsep", "rtsep_feed"
OUTPUT_DEVICE = "pulse"  # ALSA's door to the sound server, which reads PULSE_SINK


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
def virtual_microphone(rate_hz: int, channels: int) -> Iterator[None]:
    """While this lasts, what is played to OUTPUT_DEVICE comes out of the microphone SOURCE."""
    previous = os.environ.get("PULSE_SINK")
    try:
        ensure(rate_hz, channels)
        os.environ["PULSE_SINK"] = SINK
        yield
    finally:
        os.environ.pop("PULSE_SINK", None)
        os.environ.update({"PULSE_SINK": previous} if previous else {})
        with contextlib.suppress(DeviceError):
            for module in reversed(_modules()):
                _pactl("unload-module", module)
