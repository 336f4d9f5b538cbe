"""A stand-in for sounddevice, with devices that no test machine has. The callback that it calls is the real one."""

import ctypes
import sys
import threading
import time
import types

import numpy as np
from scenes import RATE, scene

from rtsep.live.callback import compiled_callback


class RefusalError(Exception):
    pass


def card(
    name,
    inputs=0,
    outputs=0,
    rates=(RATE,),
    period=160,
    audio=None,
    only_all_channels=False,
    api=0,
    times=(0, 0, 0),
    latency=0.0,
):
    return types.SimpleNamespace(**locals(), running=True, played=[])


class FakeStream:
    def __init__(self, cards, kind, samplerate, device, channels, userdata, **_):
        self.cards, self.counts = [cards[index] for index in np.atleast_1d(device)], np.atleast_1d(channels)
        self.kind, self.state, self.closed, self.latency = kind, userdata, False, self.cards[0].latency
        if self.cards[0].only_all_channels and kind != "output" and self.counts[0] != self.cards[0].inputs:
            raise RefusalError("Invalid number of channels")
        self.samplerate = min(
            self.cards[0].rates, key=lambda rate: abs(rate - samplerate)
        )  # as ALSA may, without a word

    def start(self):
        self.thread = threading.Thread(target=self.run, name="audio", daemon=True)
        self.thread.start()

    def run(self):
        device, done, began = self.cards[0], 0, time.monotonic()
        while not self.closed:
            time.sleep(max(began + done / self.samplerate - time.monotonic(), 0))
            block = (
                None
                if self.kind == "output"
                else np.ascontiguousarray(
                    device.audio.take(range(done, done + device.period), 0, mode="wrap")[:, : self.counts[0]]
                )
            )
            out = None if self.kind == "input" else np.zeros((device.period, self.counts[-1]), np.float32)
            if device.running:
                addresses = (0 if array is None else array.ctypes.data for array in (block, out))
                compiled_callback().ctypes(
                    *addresses, device.period, (ctypes.c_double * 3)(*device.times), 0, self.state
                )
                self.cards[-1].played += [] if out is None else [out]
            done += device.period

    def close(self):
        self.closed = True
        if hasattr(self, "thread"):
            self.thread.join()


def install(monkeypatch):
    """Returns the list of cards, to which a test adds its own."""
    found = [card("Headphones", outputs=2, rates=(48_000,), period=480)]
    library = types.SimpleNamespace(
        query_hostapis=lambda: [
            {"name": name}
            | {
                f"default_{side}_device": next(
                    (n for n, each in enumerate(found) if each.api == api and getattr(each, f"{side}s")), -1
                )
                for side in ("input", "output")
            }
            for api, name in enumerate(("ALSA", "MME", "Windows WASAPI"))
        ],
        WasapiSettings=dict,
        query_devices=lambda: [
            {
                "index": index,
                "name": each.name,
                "hostapi": each.api,
                "max_input_channels": each.inputs,
                "max_output_channels": each.outputs,
                "default_samplerate": 44_100,
            }
            for index, each in enumerate(found)
        ],
        default=types.SimpleNamespace(device={"input": -1, "output": 0}),
        PortAudioError=RefusalError,
        _terminate=list,
        _initialize=list,
        _StreamBase=lambda kind, **options: FakeStream(found, kind, **options),
        _ffi=types.SimpleNamespace(cast=lambda kind, value: value),
        _lib=types.SimpleNamespace(Pa_Sleep=ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p).value),
    )
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    return found


def respeaker(name="ReSpeaker 4 Mic Array (UAC1.0): USB Audio (hw:1,0)"):
    return card(name, 6, audio=np.pad(scene(40, 160, array="respeaker-usb-v2").mixture, ((0, 0), (1, 1))))
