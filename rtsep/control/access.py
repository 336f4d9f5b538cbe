"""Who may open the dashboard."""

import ipaddress
import secrets
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class Access:
    host: str  # that the server is bound to
    token: str | None

    @classmethod
    def for_host(cls, host: str) -> Access:
        return cls(host, None if host in LOOPBACK_NAMES else secrets.token_urlsafe(16))

    def refusal(self, target: str, hosts: list[str], origins: list[str]) -> str | None:
        """Why a request is refused. A foreign Host is a rebound name, and a foreign Origin another site's script."""
        try:
            (host,) = hosts
            name, given = urlsplit(f"//{host}").hostname or "", parse_qs(urlsplit(target).query).get("token", [""])[0]
        except ValueError:
            return "The request is malformed."
        if name not in (*LOOPBACK_NAMES, self.host) and not (self.token and _is_address(name)):
            return "This Host is not served."
        if any(origin != f"http://{host}" for origin in origins):
            return "Other sites may not use this page."
        if self.token and not secrets.compare_digest(given.encode(), self.token.encode()):
            return "The token is missing or wrong. Use the address that rtsep printed."
        return None
