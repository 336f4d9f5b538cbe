"""Serve the page and its websocket from a thread. It only reads telemetry and calls set()."""

import asyncio
import contextlib
import json
import logging
import secrets
import socket
import threading
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from rtsep.control import messages
from rtsep.control.access import Access
from rtsep.control.playback import Playback
from rtsep.control.session import Session
from rtsep.errors import InputError

STATIC = Path(__file__).parent / "static"
FRAME_S, REQUEST_GAP_S = 0.04, 0.005
MOST_CLIENTS, LARGEST_REQUEST = 16, 4096
USUAL_PORT = 8765

_quiet = logging.getLogger("websockets.rtsep")  # a browser that goes away is no news
_quiet.disabled = True


def _page(connection: ServerConnection) -> Response:
    """One response holds everything, so that one token covers it."""
    nonce = secrets.token_hex(16)
    style, script = (
        "".join(path.read_text(encoding="utf-8") for path in sorted(STATIC.glob(pattern)))
        for pattern in ("*.css", "*.js")
    )
    assets = f'<style nonce="{nonce}">{style}</style><script type="module" nonce="{nonce}">{script}</script></head>'
    response = connection.respond(
        HTTPStatus.OK, (STATIC / "index.html").read_text(encoding="utf-8").replace("</head>", assets)
    )
    del response.headers["Content-Type"]
    response.headers.update({
        "Content-Type": "text/html; charset=utf-8", "Cache-Control": "no-store", "Referrer-Policy": "no-referrer",
        "Content-Security-Policy": f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
        "connect-src 'self'; img-src data:; frame-ancestors 'none'",
    })  # fmt: skip
    return response


class _Dashboard:
    def __init__(self, session: Session, access: Access) -> None:
        self._session, self._access, self._clients = session, access, 0

    def admit(self, connection: ServerConnection, request: Request) -> Response | None:
        if refusal := self._access.refusal(
            request.path, request.headers.get_all("Host"), request.headers.get_all("Origin")
        ):
            return connection.respond(HTTPStatus.FORBIDDEN, refusal)
        path = urlsplit(request.path).path
        if path == "/socket":
            return (
                None
                if self._clients < MOST_CLIENTS
                else connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, "Too many pages are open.")
            )
        return _page(connection) if path == "/" else connection.respond(HTTPStatus.NOT_FOUND, "Not found.")

    async def _tell(self, connection: ServerConnection) -> None:
        """A slow client just gets fewer frames: nothing is queued for it."""
        session, sent, introduced = self._session, -1, None
        while True:
            state = messages.state(session)
            if introduced != (introduced := list(state["settings"])):  # another method has other parameters
                introduction = messages.introduction(session, isinstance(session, Playback))
                await connection.send(json.dumps({"introduction": introduction}))
            await connection.send(json.dumps({"state": state}))
            fresh = (
                [(number, block) for number, block in session.blocks.copy() if number > sent]
                if isinstance(session, Playback)
                else []
            )
            if fresh:
                sent = fresh[-1][0]
                await connection.send(b"".join(block.tobytes() for _, block in fresh))
            await asyncio.sleep(FRAME_S)

    async def converse(self, connection: ServerConnection) -> None:
        self._clients += 1
        telling = asyncio.create_task(self._tell(connection))
        try:
            with contextlib.suppress(ConnectionClosed):
                async for message in connection:
                    if reply := await asyncio.to_thread(
                        messages.answer, self._session, message
                    ):  # a new method may compile
                        await connection.send(json.dumps(reply))
                    await asyncio.sleep(REQUEST_GAP_S)
        finally:
            self._clients -= 1
            telling.cancel()
            await asyncio.gather(telling, return_exceptions=True)

    async def run(self, listener: socket.socket, stop: threading.Event) -> None:
        options = {
            "max_size": LARGEST_REQUEST,
            "compression": None,
            "close_timeout": 0.5,
            "open_timeout": 2,
            "server_header": None,
        }
        async with serve(self.converse, sock=listener, process_request=self.admit, logger=_quiet, **options):  # type: ignore[arg-type]
            await asyncio.to_thread(stop.wait)


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with contextlib.suppress(OSError):
            return socket.create_server((host, USUAL_PORT), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot serve the page at {host}:{port or 0}: {error.strerror}. Check --ui-host and --ui-port."
        ) from None


@contextlib.contextmanager
def serving_dashboard(session: Session, host: str = "127.0.0.1", port: int | None = None) -> Iterator[str]:
    """Gives the page's address. Any host but loopback gets a token, which is in that address."""
    access, stop = Access.for_host(host), threading.Event()
    with _listen(host, port) as listener:
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        thread = threading.Thread(
            target=lambda: asyncio.run(_Dashboard(session, access).run(listener, stop)), daemon=True
        )
        thread.start()
        try:
            yield address + (f"?token={access.token}" if access.token else "")
        finally:
            stop.set()
            thread.join(3)
