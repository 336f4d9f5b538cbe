"""The only module that imports sounddevice, and all use of its expert mode."""

import contextlib
import ctypes
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rtsep.errors import DeviceError

CLOSE_TIMEOUT_S = 1.0
SOUND_SERVERS = ("default", "sysdefault", "pulse", "pipewire")  # ALSA names that may hide two clocks
QUICKEST_FIRST = ("ASIO", "JACK", "WASAPI", "DirectSound", "MME")
LONGEST_LATENCY_S = 5.0  # a driver that states more has miscounted

Direction = Literal["input", "output"]
Choice = str | int | None

_open_streams: set[Any] = set()
_stuck: list[Any] = []  # streams that would not close, with all that their callbacks may still touch


class RefusedError(DeviceError):
    """The device is there, but not with this rate, channel count or block size."""


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    host_api: str
    inputs: int
    outputs: int
    rate_hz: int
    source: str | None = None  # behind a sound server: the source or the sink to open, in place of the system's choice
    description: str | None = None  # of that

    @property
    def title(self) -> str:
        return self.description or self.name

    @property
    def slowness(self) -> int:
        """One device often shows under several host APIs."""
        return next((rank for rank, api in enumerate(QUICKEST_FIRST) if api in self.host_api), len(QUICKEST_FIRST))

    def shares_clock_with(self, other: Device) -> bool:
        if self.host_api == other.host_api and "JACK" in self.host_api:
            return True
        return self.index == other.index and self.name not in SOUND_SERVERS


NO_OUTPUT = Device(index=-1, name="no output", host_api="", inputs=0, outputs=0, rate_hz=48_000)


def silence_advice() -> str:
    if sys.platform != "darwin":
        return ""
    return (
        " On macOS this usually means that your terminal may not use the microphone. "
        "Allow it in System Settings, Privacy & Security, Microphone."
    )


def _library() -> Any:
    try:
        import sounddevice
    except OSError:
        fix = (
            "sudo apt install libportaudio2" if sys.platform == "linux" else "pip install --force-reinstall sounddevice"
        )
        raise DeviceError(f"Live audio needs the PortAudio library. Install it with: {fix}") from None
    if sys.platform == "win32":  # WASAPI fails on any thread that has not started COM; repeating this is harmless
        ctypes.windll.ole32.CoInitialize(None)
    return sounddevice


def devices() -> list[Device]:
    library = _library()
    apis = library.query_hostapis()
    return [
        Device(
            found["index"], found["name"], apis[found["hostapi"]]["name"], found["max_input_channels"],
            found["max_output_channels"], round(found["default_samplerate"]),
        )
        for found in library.query_devices()
    ]  # fmt: skip


def rescan() -> None:
    """PortAudio lists devices only as it starts, and restarting it would end any open stream."""
    if not _open_streams:
        library = _library()
        with contextlib.suppress(library.PortAudioError):
            library._terminate()
        with contextlib.suppress(library.PortAudioError):
            library._initialize()


def _matching(choice: Choice, direction: Direction) -> list[Device]:
    able = [device for device in devices() if (device.inputs if direction == "input" else device.outputs)]
    if choice is None:
        quicker = [api[f"default_{direction}_device"] for api in _library().query_hostapis() if "WASAPI" in api["name"]]
        default = next(
            (index for index in quicker if index >= 0), _library().default.device[direction]
        )  # or else MME's
        return [device for device in able if device.index == default] or able[:1]
    if str(choice).isdecimal():
        return [device for device in able if device.index == int(choice)]
    named = [device for device in able if str(choice).lower() in f"{device.name}, {device.host_api}".lower()]
    exact = [
        device
        for device in named
        if str(choice).lower() in (device.name.lower(), f"{device.name}, {device.host_api}".lower())
    ]
    return exact or [device for device in named if str(choice).lower() in device.name.lower()] or named


def find(choice: Choice, direction: Direction) -> Device:
    """A device by a part of its name or its index; with None, the system's default."""
    found = _matching(choice, direction)
    if not found:
        rescan()
        found = _matching(choice, direction)
    if not found:
        which = "" if choice is None else f" matches {choice!r}"
        raise DeviceError(
            f"No {direction} device{which or ' was found'}. `rtsep devices` lists them; "
            "one that another program holds may be hidden. `rtsep demo` needs none."
        )
    quickest = min(found, key=lambda device: device.slowness)
    found = [device for device in found if device.host_api == quickest.host_api]
    if len(found) > 1:
        names = "; ".join(f"{device.index}: {device.name}" for device in found)
        raise DeviceError(
            f"Several {direction} devices match {choice!r} ({names}). Give more of the name, or the index."
        )
    return quickest


def sleep_function() -> int:
    """The address of a C function that sleeps for some milliseconds."""
    library = _library()
    return int(library._ffi.cast("uintptr_t", library._lib.Pa_Sleep))


@contextlib.contextmanager
def _leading_to(source: str | None) -> Iterator[None]:
    """ALSA's doors to the sound servers read these as they open."""
    names = ("PULSE_SOURCE", "PULSE_SINK", "PIPEWIRE_NODE") if source else ()
    previous = {name: os.environ[name] for name in names if name in os.environ}
    os.environ.update(dict.fromkeys(names, source or ""))
    try:
        yield
    finally:
        for name in names:
            del os.environ[name]
        os.environ.update(previous)


def stated_latency_s(stream: Any) -> float:
    """0 if it is nonsense."""
    stated_s = sum(stream.latency) if isinstance(stream.latency, tuple) else stream.latency
    return stated_s if 0 < stated_s < LONGEST_LATENCY_S else 0.0


def version() -> str:
    return _library().get_portaudio_version()[1]


def open_stream(
    ends: dict[Direction, tuple[Device, int]], rate_hz: int, block: int, buffer: float | str, callback: int, state: int
) -> Any:
    """A stream, not yet started, between `ends` with their channel counts. `callback` is a C function."""
    library = _library()
    indices, channels = zip(*((device.index, count) for device, count in ends.values()), strict=True)
    duplex = len(ends) > 1
    names = " and ".join(dict.fromkeys(device.title for device, _ in ends.values()))
    first = next(iter(ends.values()))[0]
    converts = "WASAPI" in first.host_api and "input" not in ends  # shared outputs otherwise take only their own format
    try:
        with _leading_to(first.source):
            stream = library._StreamBase(
                "duplex" if duplex else next(iter(ends)),
                samplerate=rate_hz,
                blocksize=block,
                dtype="float32",
                latency=buffer,
                device=indices if duplex else indices[0],
                channels=channels if duplex else channels[0],
                dither_off=True,
                extra_settings=library.WasapiSettings(auto_convert=True) if converts else None,
                callback=library._ffi.cast("void*", callback),
                userdata=library._ffi.cast("void*", state),
            )
    except library.PortAudioError as error:
        raise RefusedError(
            f"{names} would not open with {channels[0]} channels at {rate_hz} Hz: {error.args[0]}"
        ) from None
    if abs(stream.samplerate / rate_hz - 1) > 1e-4:
        granted = stream.samplerate
        stream.close()
        raise RefusedError(f"{names} gave {granted:g} Hz when asked for {rate_hz} Hz")
    _open_streams.add(stream)
    return stream


def start(stream: Any) -> None:
    try:
        stream.start()
    except _library().PortAudioError as error:
        raise DeviceError(f"The audio stream would not start: {error.args[0]}") from None


def play(audio: Any, device: Device) -> None:
    """Play (samples, channels) at the device's rate, and wait for it."""
    library = _library()
    try:
        library.play(audio, device.rate_hz, device=device.index, blocking=True)
    except library.PortAudioError as error:
        raise DeviceError(f"Cannot play on {device.name}: {error.args[0]}") from None


def _library_path() -> Path:
    library = _library()
    if sys.platform == "win32":
        return Path(library._libname)
    info = (ctypes.c_char_p * 4)()  # Dl_info, which starts with the file's name
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(sleep_function()), info)
    return Path(os.fsdecode(info[0] or b""))


def _abandon_library() -> None:
    """Carry on with a fresh copy of PortAudio: one that lost its server hangs in every call, even at exit."""
    library, original = _library(), _library_path()
    _stuck.append(library._lib)
    library._initialized = 0
    folder = tempfile.TemporaryDirectory(prefix="rtsep-", ignore_cleanup_errors=True)
    _stuck.append(folder)
    library._lib = library._ffi.dlopen(shutil.copy(original, folder.name))
    rescan()


def _close_one(stream: Any) -> None:
    _library()
    stream.close()


def close(streams: Sequence[Any], keep: object) -> None:
    """Close streams, and never hang. `keep` is whatever their callbacks use."""
    closers = [threading.Thread(target=_close_one, args=[stream], daemon=True) for stream in streams]
    for closer in closers:
        closer.start()
        closer.join(CLOSE_TIMEOUT_S / len(closers))
    _open_streams.difference_update(streams)
    if any(closer.is_alive() for closer in closers):
        _stuck.append((streams, keep))
        if not _open_streams:
            _abandon_library()
