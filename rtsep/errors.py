"""The errors that rtsep raises on purpose. Each message names the cause and the fix."""

import difflib
from collections.abc import Iterable


class RtsepError(Exception):
    """The root of every error that a user can put right."""


class InputError(RtsepError, ValueError):
    """A setting, file or block of audio that rtsep cannot use."""


class PlugInError(InputError):
    """A user's method or stage could not be loaded, raised an exception, or gave values that are not finite."""


class DeviceError(RtsepError):
    """A sound device, or PortAudio itself, is missing or has failed."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one if there is any."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return InputError(f"Unknown {kind} {str(name)[:80]!r}. {advice}")
