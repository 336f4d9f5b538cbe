"""What a method's factory is given."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rtsep.arrays import steering
from rtsep.arrays.heads import Floats, Responses, unit_vectors
from rtsep.arrays.layout import Layout
from rtsep.errors import InputError

if TYPE_CHECKING:
    from rtsep.config import Config


@dataclass(frozen=True)
class Setup:
    """The stream and the array that a method will work on. None of it changes while it runs.

    Its attribute `config` holds the settings at the start.
    """

    config: Config
    layout: Layout

    @property
    def rate_hz(self) -> int:
        """The sample rate."""
        return self.layout.timing.rate_hz

    @property
    def step_s(self) -> float:
        """From one estimate to the next: 7 to 8 ms."""
        return self.layout.timing.step_s

    @property
    def frequency_hz(self) -> Floats:
        """(bins,), about 31 Hz apart and up to about 8 kHz. They lie at half-steps, so none is at 0 Hz."""
        return self.layout.timing.frequency_hz

    @property
    def bins(self) -> int:
        """How many a frame has."""
        return self.frequency_hz.size

    @property
    def mics(self) -> int:
        """How many microphones there are."""
        return self.layout.array.mics

    @property
    def outputs(self) -> int:
        """One, or two if binaural: left, then right."""
        return len(self.layout.references)

    @property
    def located(self) -> bool:
        """Whether there are two microphones or more, at known positions. If not, no direction can be told."""
        return self.layout.array.located

    @property
    def positions(self) -> Floats:
        """(mics, 3) in metres."""
        if self.mics > 1 and not self.located:
            raise InputError("This method needs the microphones' positions. Name their array with --array.")
        return self.layout.array.positions

    def steering(self, azimuth_deg: ArrayLike, elevation_deg: float = 0.0) -> Responses:
        """What the microphones hear of a far source: (mics, bins), or (directions, mics, bins) for several."""
        directions = unit_vectors(azimuth_deg, elevation_deg)
        heard = steering.responses(self.layout.array, directions.reshape(-1, 3), self.frequency_hz)
        return heard.reshape(*directions.shape[:-1], self.mics, self.bins)

    def diffuse_coherence(self) -> NDArray[np.complex128]:
        """(bins, mics, mics) for sound that comes equally from all around, with a mean diagonal of one."""
        covariance = steering.diffuse_covariance(self.layout.array, self.frequency_hz)
        return covariance * self.mics / np.trace(covariance, axis1=1, axis2=2)[:, None, None]
