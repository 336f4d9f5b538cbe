"""A microphone array: where its microphones are, and which channels carry them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rtsep.arrays.heads import Floats, Measured, Sphere
from rtsep.dsp.telemetry import MOST_MICS
from rtsep.errors import InputError

MOST_CHANNELS = 256
WIDEST_M = 3.0
CLOSEST_M = 0.001
NARROWEST_HEAD_M, EAR_REACH_M, MOST_WORN_MICS = 0.12, 0.03, 6


@dataclass(frozen=True, eq=False)
class MicArray:
    name: str
    positions: Floats  # (mics, 3) in metres; microphone 0 is the reference
    channels: tuple[int, ...] = ()  # of the device or file, for each microphone; by default in order
    capture_channels: int = 0  # that the device or file has; 0 for any number that holds `channels`
    head: Sphere | Measured | None = None
    trims: tuple[float, ...] = ()  # a factor for each microphone
    rate_hz: int | None = None  # that the device prefers
    device_names: tuple[str, ...] = ()  # parts of the name that the device shows
    rotating_slots: bool = False  # its driver may deliver the channels rolled by an even number
    playback_channels: tuple[int, ...] = ()  # that hold what a loudspeaker plays
    located: bool = True  # if not, the positions only stand in, and give the microphones an order
    notes: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        positions = _checked_positions(self.name, self.positions)
        mics = len(positions)
        channels = tuple(self.channels or range(mics))
        capture_channels = self.capture_channels or (0 if self.channels else mics)
        defaults: dict[str, object] = {
            "positions": positions,
            "channels": channels,
            "trims": tuple(self.trims or [1.0] * mics),
        }
        defaults |= {"playback_channels": tuple(self.playback_channels), "located": self.located and mics > 1}
        for name, value in (defaults | {"capture_channels": capture_channels}).items():
            object.__setattr__(self, name, value)
        if len(channels) != mics or len(set(channels)) != mics or len(self.trims) != mics:
            raise InputError(
                f"{self.name}: give each of the {mics} microphones its own channel and gain, not {channels}."
            )
        if min(channels) < 0 or not max(channels) < self.width <= MOST_CHANNELS:
            raise InputError(
                f"{self.name}: channels {list(channels)} do not fit {self.width} capture channels. "
                f"Channels count from 0, and there may be {MOST_CHANNELS} at most."
            )
        for channel in self.playback_channels:
            if channel in channels or not 0 <= channel < self.width:
                cause = (
                    f"one of the microphones of {self.name}" if channel in channels else f"not among its {self.width}"
                )
                raise InputError(f"Playback channel {channel} is {cause}. Channels count from 0.")
        if isinstance(self.head, Sphere) and np.linalg.norm(positions, axis=1).min() < self.head.radius_m / 2:
            raise InputError(f"{self.name}: with a sphere, give positions on its surface, measured from its centre.")

    @property
    def mics(self) -> int:
        return len(self.positions)

    @property
    def width(self) -> int:
        """The number of channels in a block of its audio."""
        return self.capture_channels or max(self.channels + self.playback_channels) + 1

    def heard_in(self, channels: int, or_more: bool = False) -> Self:
        """This array in audio of `channels` channels: all that the device has, or else its microphones alone."""
        if channels == self.width or (channels > self.width and (or_more or not self.capture_channels)):
            return dataclasses.replace(self, capture_channels=channels)
        if channels == self.mics:
            order = tuple(sorted(self.channels).index(channel) for channel in self.channels)
            return dataclasses.replace(
                self, channels=order, capture_channels=channels, rotating_slots=False, playback_channels=()
            )
        if self.name == ONE_MICROPHONE.name and self.capture_channels:
            raise InputError(
                f"The audio has {channels} channels, but this was set up for one. "
                f"Name an array, or pass channels={channels}."
            )
        wanted = f"{self.width}" if self.width == self.mics else f"{self.width}, or its {self.mics} microphones alone"
        advice = self.notes.get("hint", "Name the array that made it.")
        raise InputError(
            f"The audio has {channels} channel{'s' * (channels != 1)}, but {self.name} needs {wanted}. {advice}"
        )

    def turned(self, matrix: Floats) -> Self:
        """The array after a rotation or reflection (3, 3)."""
        head = self.head
        if isinstance(head, Measured):
            head = dataclasses.replace(head, directions=head.directions @ matrix.T)
        return dataclasses.replace(self, positions=self.positions @ matrix.T, head=head)

    @property
    def aperture_m(self) -> float:
        return float(spacings(self.positions).max())

    @property
    def ears(self) -> list[int]:
        """The left and right reference microphones: the first on either side for a head, else the outermost."""
        across = self.positions[:, 1] if np.ptp(self.positions[:, 1]) > CLOSEST_M else -self.positions[:, 0]
        if self.head:
            return [int(np.argmax(across > across.mean())), int(np.argmax(across < across.mean()))]
        return [int(across.argmax()), int(across.argmin())]

    @property
    def at_both_ears(self) -> bool:
        """Whether it is like a pair of hearing aids: a few microphones on a head, each of them at an ear."""
        from_ears_m = spacings(self.positions)[self.ears]
        are_at_ears = from_ears_m.max() > NARROWEST_HEAD_M and from_ears_m.min(0).max() < EAR_REACH_M
        return bool(self.head and self.mics <= MOST_WORN_MICS and are_at_ears)


def unlocated(channels: Sequence[int], width: int) -> MicArray:
    """Microphones on these channels, whose positions are not known."""
    if len(channels) > MOST_MICS:
        raise InputError(
            f"The audio has {len(channels)} channels, and the limit is {MOST_MICS} microphones. "
            "Name some of them with --array, or one with --channel."
        )
    name = ONE_MICROPHONE.name if len(channels) == 1 else f"{len(channels)} microphones"
    return MicArray(name, np.outer(np.arange(len(channels)), [0.01, 0, 0]), tuple(channels), width, located=False)


def mounted(array: MicArray, mirror: bool = False, upright: bool = False, rotate_deg: float = 0.0) -> MicArray:
    """Mirror the array, stand it up, then turn it."""
    cos, sin = np.cos(np.radians(rotate_deg)), np.sin(np.radians(rotate_deg))
    stand = np.array([[-1, 0, 0], [0, 0, 1], [0, 1, 0]]) if upright else np.eye(3)
    return array.turned(
        np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ stand @ np.diag([-1 if mirror else 1, 1, 1])
    )


def spacings(positions: Floats) -> Floats:
    return np.linalg.norm(positions[:, None] - positions, axis=2)


def _checked_positions(name: str, values: ArrayLike) -> Floats:
    try:
        positions = np.array(values, float)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name}: positions must be rows of numbers, x, y and z for each microphone.") from None
    if positions.ndim != 2 or positions.shape[1] not in (2, 3) or not len(positions):
        advice = " It looks transposed: use its .T." if positions.ndim == 2 and len(positions) in (2, 3) else ""
        raise InputError(f"{name}: positions have shape {positions.shape}, but must be (microphones, 3).{advice}")
    if len(positions) > MOST_MICS:
        raise InputError(f"{name} has {len(positions)} microphones, and the limit is {MOST_MICS}. List only some.")
    if not (np.abs(positions) < 1e6).all():
        raise InputError(f"{name}: every position must be a finite number of metres.")
    positions = np.pad(positions, ((0, 0), (0, 3 - positions.shape[1])))
    apart = spacings(positions)
    if apart.max() > WIDEST_M:
        raise InputError(
            f"{name} would be {apart.max():.4g} m across, and the limit is {WIDEST_M:g} m. "
            "Are its positions in cm or mm? Give them in metres, or name the unit."
        )
    first, second = np.unravel_index((apart + np.eye(len(apart))).argmin(), apart.shape)
    if first != second and apart[first, second] < CLOSEST_M:
        raise InputError(f"{name}: microphones {first} and {second} are less than 1 mm apart. Check their positions.")
    if len(positions) > 1 and spacings(positions[:, :2]).max() < CLOSEST_M:
        raise InputError(f"{name} is a vertical line, which cannot tell azimuths apart. Lay it along x or y.")
    return positions


ONE_MICROPHONE = MicArray("one microphone", np.zeros((1, 3)))
