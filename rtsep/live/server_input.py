"""Open one microphone through PulseAudio or PipeWire, with its channels in the hardware's order.

The server routes channels by speaker position, and ALSA orders the positions differently from most cards. It also
moves a stream when the system's microphone changes, even to rtsep's own. A relabelled copy of the source avoids both.
"""

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rtsep.errors import DeviceError
from rtsep.live.portaudio import Device
from rtsep.live.sound_server import SOURCE, modules, pactl

COPY = f"{SOURCE}_input_"  # and the process's number
ALSA_ORDER = ("front-left", "front-right", "rear-left", "rear-right", "front-center", "lfe", "side-left", "side-right")
UNUSED_POSITION = "top-rear-center"
PROFILE_CHANNELS = {"surround-21": 3, "surround-40": 4, "surround-41": 5, "surround-50": 5, "surround-51": 6}
WHOLE_CARD = ("surround-71", "multichannel", "pro-audio")  # profiles with eight channels, or all that there are


class Microphone(NamedTuple):
    name: str
    description: str
    positions: list[str]  # of its channels, in the hardware's order
    card: str | None


def _listed(kind: str) -> list[Any]:
    """Empty if there is no server to ask."""
    try:
        return list(json.loads(pactl("--format=json", "list", kind)))
    except DeviceError, ValueError:
        return []


def microphones() -> list[Microphone]:
    """The system's choice first. None is rtsep's own, and a copy of an output counts only if it was chosen."""
    sources = _listed("sources")
    chosen = (os.environ.get("PULSE_SOURCE") or pactl("get-default-source").strip()) if sources else ""
    return [
        Microphone(
            name=source["name"],
            description=source["description"],
            positions=source["channel_map"].split(","),
            card=source["properties"].get("alsa.card"),
        )
        for source in sorted(sources, key=lambda source: source["name"] != chosen)
        if not source["name"].startswith(SOURCE)
        and (source["name"] == chosen or not source["name"].endswith(".monitor"))
    ]


def better_profile(microphone: Microphone, channels: int) -> str | None:
    """The command that gives the microphone's card a profile with so many `channels`, if it has one."""
    enough = [*(name for name, count in PROFILE_CHANNELS.items() if count >= channels), *WHOLE_CARD]
    for card in _listed("cards"):
        if microphone.card is not None and card["properties"].get("alsa.card") == microphone.card:
            for kind in enough:
                found = [name for name in card["profiles"] if re.search(f"(^|input:[a-z-]*){kind}", name)]
                if found and card["active_profile"] not in found:
                    return f"pactl set-card-profile {card['name']} {max(found, key=len)}"  # the longest keeps an output
    return None


def _remove_copies(of_process: int) -> None:
    """Also those that a killed run left behind."""
    for module, arguments in modules(COPY):
        found = re.search(rf"{COPY}(\d+)", arguments)
        if found and (int(found[1]) == of_process or not Path("/proc", found[1]).exists()):
            pactl("unload-module", module)


class ServerInput:
    def __init__(self, microphone: Microphone, channels: int) -> None:
        if channels > len(ALSA_ORDER):
            raise DeviceError(
                f"The sound server cannot pass on over {len(ALSA_ORDER)} channels in order, and {channels} are needed. "
                "Give --input the card's own name from `rtsep devices`, while no other program is recording from it."
            )
        self._microphone, self._name = microphone, f"{COPY}{os.getpid()}"
        self._channels = channels + channels % 2 * (channels > 1)  # ALSA's doors place only these counts alike

    def through(self, door: Device) -> Device:
        """`door` is one of ALSA's to the server."""
        return dataclasses.replace(
            door,
            inputs=self._channels,
            source=self._name,
            description=self._microphone.description,
        )

    def ensure(self) -> None:
        """Make the copy afresh, as after the server or the microphone has come back."""
        _remove_copies(os.getpid())
        if all(each.name != self._microphone.name for each in microphones()):
            raise DeviceError(f"{self._microphone.description} is gone.")
        positions: Sequence[str] = ALSA_ORDER[: self._channels] if self._channels > 1 else ["mono"]
        pactl(
            "load-module",
            "module-remap-source",
            f"master={self._microphone.name}",
            f"source_name={self._name}",
            f"source_properties=device.description={self._name}",
            f"channels={self._channels}",
            f"master_channel_map={','.join([*self._microphone.positions, UNUSED_POSITION][: self._channels])}",
            f"channel_map={','.join(positions)}",
            "remix=no",
        )

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        try:
            self.ensure()
            yield
        finally:
            with contextlib.suppress(DeviceError):
                _remove_copies(os.getpid())
