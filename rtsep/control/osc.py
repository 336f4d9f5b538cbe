"""Open Sound Control in and out. Every live setting is /rtsep/<its name>."""

import contextlib
import logging
import re
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

from pythonosc.osc_message import OscMessage, ParseError
from pythonosc.osc_message_builder import build_msg

from rtsep.config import FITTING_SETTINGS
from rtsep.control.session import Session, pick
from rtsep.errors import InputError, RtsepError, unknown
from rtsep.parsing import values

PREFIX = "/rtsep/"
REPORT_S = 0.1
MOST_COMPLAINTS = 20
LOOPBACK = "127.0.0.1"
BUNDLE, TIME_BYTES = b"#bundle\0", 8

log = logging.getLogger(__name__)


def messages_in(packet: bytes) -> Iterator[OscMessage]:
    """A bundle's are taken at once, whatever its time. python-osc would loop for good on a negative size in one."""
    if not packet.startswith(BUNDLE):
        tags = packet.partition(b"\0")[2].lstrip(b"\0").partition(b"\0")[0]
        if not packet.startswith(b"/") or not re.fullmatch(rb"(,[ihfdsTF]*)?", tags):
            raise InputError("A packet was not OSC, or held something other than numbers, text and switches.")
        yield OscMessage(packet)
        return
    at = len(BUNDLE) + TIME_BYTES
    while at < len(packet):
        size = int.from_bytes(packet[at : at + 4])
        if at + 4 + size > len(packet):
            raise InputError("A bundle states a size that does not fit in it.")
        yield from messages_in(packet[at + 4 : at + 4 + size])
        at += 4 + size


def obey(session: Session, address: str, arguments: list[Any]) -> None:
    name, processor = address.removeprefix(PREFIX), session.processor
    known = [*processor.live_settings, "everyone", "pick"]
    if name not in known:
        raise unknown("OSC address", address, [PREFIX + name for name in known])
    if name in ("everyone", "follow"):  # with no value, or with a switch's
        is_on = values.flag(address, arguments[0]) if arguments else True
        processor.set(
            **{"azimuth_deg": None, "lock_on": False, "follow": name == "follow"}
            if is_on
            else {"follow": name != "follow"}
        )
    elif name == "ignore_deg":
        processor.set(ignore_deg=arguments)
    elif len(arguments) != 1:
        raise InputError(f"{address} takes one value, not {len(arguments)}.")
    elif name == "pick":
        pick(processor, arguments[0])
    else:
        processor.set_by_name(**{name: arguments[0]} | ({"lock_on": False} if name == "azimuth_deg" else {}))


def reports(session: Session, sent: dict[str, Any], ignored: int = 0) -> Iterator[tuple[str, list[Any]]]:
    """The tracks, and each live setting that differs from `sent`. So too the count of messages that were `ignored`."""
    now = session.processor.snapshot()
    yield "talkers", [len(now.talkers)]
    yield from (("talker", [talker.number, talker.azimuth_deg, talker.activity]) for talker in now.talkers)
    if now.beam_deg is not None:
        yield "beam_deg", [now.beam_deg]
    settings = session.processor.config.live_values() | {"width_deg": now.width_deg, "ignored": ignored}
    if settings.pop("follow") and settings["azimuth_deg"] is None:
        settings["azimuth_deg"] = "follow"
    for name, value in settings.items():
        if sent.get(name, "unsent") == value or name in FITTING_SETTINGS:  # a blind comparison stays blind
            continue
        sent[name] = value
        if name == "azimuth_deg" and not isinstance(value, float):
            yield value or "everyone", []
        else:
            yield name, list(value) if isinstance(value, tuple) else [int(value) if isinstance(value, bool) else value]


def _serve(
    session: Session,
    link: socket.socket,
    out: socket.socket,
    destination: tuple[str, int] | None,
    stop: threading.Event,
) -> None:
    due, sent, ignored = 0.0, dict[str, Any](), 0

    @contextlib.contextmanager
    def counting_mistakes() -> Iterator[None]:
        nonlocal ignored
        try:
            yield
        except (RtsepError, ParseError, ValueError) as error:
            ignored += 1
            if ignored <= MOST_COMPLAINTS:
                log.warning("OSC: %s", error)

    while not stop.is_set():
        if destination and time.monotonic() >= due:
            due = time.monotonic() + REPORT_S
            with contextlib.suppress(OSError):
                for name, arguments in reports(session, sent, ignored):
                    out.sendto(build_msg(PREFIX + name, arguments).dgram, destination)
        with contextlib.suppress(OSError), counting_mistakes():  # the first, if nothing came
            for message in list(messages_in(link.recv(4096))):
                with counting_mistakes():
                    obey(session, message.address, message.params)
    if ignored:
        log.warning("OSC: %d messages were ignored.", ignored)


@contextlib.contextmanager
def serving_osc(session: Session, port: int | None, send_to: str | None) -> Iterator[int]:
    """Listen on a loopback `port`, and report to `send_to`, a port or host:port. Gives the port that is bound."""
    host, _, number = (send_to or "").rpartition(":")
    if send_to and not (number.isdecimal() and 0 < int(number) < 65536):
        raise InputError(f"--osc-out is {send_to!r}, but must be a port, or host:port.")
    with (
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as out,
    ):
        try:
            destination = (socket.gethostbyname(host or LOOPBACK), int(number)) if send_to else None
            link.bind((LOOPBACK, port or 0))
        except OSError as error:
            raise InputError(f"Cannot set up OSC: {error.strerror}. Check the host, or choose another port.") from None
        link.settimeout(REPORT_S / 2)
        stop = threading.Event()
        thread = threading.Thread(target=_serve, args=(session, link, out, destination, stop), daemon=True)
        thread.start()
        try:
            yield link.getsockname()[1]
        finally:
            stop.set()
            thread.join()
