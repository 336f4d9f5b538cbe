"""The live view in the terminal, and its keys."""

import contextlib
import math
import os
import select
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live as Screen
from rich.text import Text

from rtsep.config import SETTINGS
from rtsep.live.live import Live
from rtsep.methods.table import name_of

REFRESH_S = 0.1
# Escape sequences, then Windows' two-character codes.
_KEYS = {"D": "left", "C": "right", "A": "up", "B": "down", "K": "left", "M": "right", "H": "up", "P": "down"}
_BARS = " ▁▂▃▄▅▆▇█"
STEP_DEG, STEP_DB = 5, 2


@contextlib.contextmanager
def _keyboard() -> Iterator[Callable[[], str]]:
    """A function that returns what was typed since it was last called."""
    if not sys.stdin.isatty():
        yield str
    elif sys.platform == "win32":
        import msvcrt

        yield lambda: "".join(iter(lambda: msvcrt.getwch() if msvcrt.kbhit() else "", "")).replace("\xe0", "\x1b[")
    else:
        import termios
        import tty

        before = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin)
        try:
            yield lambda: os.read(0, 256).decode(errors="ignore") if select.select([0], [], [], 0)[0] else ""
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def obey(live: Live, typed: str) -> None:
    plain, *sequences = typed.replace("\x1bO", "\x1b[").split("\x1b[")
    for key in [*plain, *(_KEYS.get(sequence[:1], "") for sequence in sequences)]:
        config, volume = live.processor.config, SETTINGS["volume_db"]
        if key in ("left", "right", "f") and not live.processor.layout.array.located:
            continue
        if key in ("left", "right"):
            now_deg = live.snapshot().sector_deg if config.azimuth_deg is None else config.azimuth_deg
            live.set(azimuth_deg=(round(now_deg or 0) + (STEP_DEG if key == "left" else -STEP_DEG)) % 360)
        elif key in ("up", "down"):
            live.set(
                volume_db=min(max(config.volume_db + (STEP_DB if key == "up" else -STEP_DB), volume.low), volume.high)
            )
        elif key in ("e", "f"):
            live.set(azimuth_deg=None, follow=key == "f")


def _bar(level_db: float) -> str:
    return _BARS[int(min(max((level_db + 72) / 8, 0), 8))]


def view(live: Live) -> Text:
    now, stats, config = live.snapshot(), live.stats, live.processor.config
    aim = (
        "everyone"
        if config.keeps_everyone or now.sector_deg is None
        else f"{round(now.sector_deg) % 360}° ±{now.width_deg:g}"
    )
    levels = "".join("x" if fault else _bar(level) for level, fault in zip(now.levels_db, now.faults, strict=True))
    talkers = sorted(now.talkers, key=lambda talker: talker.azimuth_deg)
    lines = {
        "Devices": f"{stats.input} → {stats.output}, {stats.rate_hz} Hz{'' if live.connected else '  DISCONNECTED'}",
        "Hearing": f"{aim}{', following' if config.azimuth_deg is None and config.follow else ''}, "
        f"{name_of(config.method)}, volume {config.volume_db:+g} dB{', cancelling echo' * now.has_echo}",
        "Levels": f"[{levels}] {now.levels_db.max():.0f} dB FS",
        "Talkers": "  ".join(
            f"{round(talker.azimuth_deg) % 360}° {_BARS[round(8 * talker.activity)]}" for talker in talkers
        ),
        "Timing": f"load {stats.load:.1%}, delay {stats.delay_ms:.1f} ms, dropouts {stats.dropouts}",
        "Keys": "← → steer   ↑ ↓ volume   e everyone   f follow   Ctrl-C stop",
    }
    return Text("\n").join(Text.assemble((f"{name:9}", "bold"), line) for name, line in lines.items())


def show(live: Live, seconds: float | None) -> None:
    """Wait out the run, with the live view if there is a terminal."""
    if not sys.stderr.isatty():
        live.wait(seconds)
        return
    deadline = time.monotonic() + (seconds or math.inf)
    with (
        _keyboard() as typed,
        Screen(console=Console(stderr=True, markup=False), auto_refresh=False, transient=True) as screen,
    ):
        while (left_s := deadline - time.monotonic()) > 0:
            obey(live, typed())
            screen.update(view(live), refresh=True)
            live.wait(min(left_s, REFRESH_S))
