"""Measure a device's round trip through a loopback, to the sample."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rtsep.errors import DeviceError
from rtsep.live.stream import Connection, exchange
from rtsep.processor import Audio

LEAD_S, BURST_S, LONGEST_TRIP_S = 0.4, 0.3, 1.0
LEAST_PROMINENCE = 9.0  # of a correlation's peak over its RMS; noise alone reaches about 5
SWEPT_BLOCKS = (16, 32, 64, 128, 256, 512, 1024)


@dataclass(frozen=True)
class RoundTrip:
    round_trip_samples: int  # the median of `repeats`
    round_trip_ms: float
    jitter_samples: int  # the longest less the shortest
    repeats: list[int | None]  # None where the probe was not found
    driver_claims_ms: float | None
    rate_hz: int
    block: int  # asked for; 0 is the device's own period
    period_samples: int
    channel: int  # that heard the probe
    dropouts: int
    clean: bool


def find_lag(burst: Audio, recorded: Audio) -> tuple[int, int] | None:
    """The lag and the channel at which `burst` (samples,) is clearest in `recorded`, if it is there at all."""
    size = 1 << len(recorded).bit_length()
    cross = np.fft.rfft(recorded, size, axis=0) * np.fft.rfft(burst, size).conj()[:, None]
    correlation = np.abs(np.fft.irfft(cross, axis=0)[: len(recorded) - burst.size])
    prominence = correlation / (np.sqrt((correlation**2).mean(0)) + 1e-20)
    lag, channel = np.unravel_index(prominence.argmax(), prominence.shape)
    return (int(lag), int(channel)) if prominence[lag, channel] > LEAST_PROMINENCE else None


def measure(connection: Connection, repeats: int, level_db: float) -> RoundTrip:
    rate_hz = connection.rate_hz
    lead, length, longest = (round(seconds * rate_hz) for seconds in (LEAD_S, BURST_S, LONGEST_TRIP_S))
    bursts = (np.random.default_rng(0).uniform(-1, 1, (repeats, length)) * 10 ** (level_db / 20)).astype(np.float32)
    recorded, stream = exchange(connection, np.pad(bursts.ravel(), (lead, longest)))
    found = [find_lag(burst, recorded[lead + n * length :][: length + longest]) for n, burst in enumerate(bursts)]
    lags, channels = [hit[0] for hit in found if hit], [hit[1] for hit in found if hit]
    if 2 * len(lags) <= repeats:
        raise DeviceError(
            f"The probe did not come back from {connection.output.name} to {connection.input.name} within "
            f"{LONGEST_TRIP_S:g} s. Join them with a cable, or hold a headphone to a microphone and raise --level-db."
        )
    median, dropouts, jitter = sorted(lags)[len(lags) // 2], sum(stream.dropouts().values()), max(lags) - min(lags)
    steady = len(lags) == repeats and not dropouts and jitter <= (rate_hz // 1000 if connection.bridged else 1)
    return RoundTrip(
        median, 1000 * median / rate_hz, jitter, [hit and hit[0] for hit in found], 1000 * stream.claimed_s or None,
        rate_hz, connection.block, round(stream.period_s * rate_hz), channels[0], dropouts, steady,
    )  # fmt: skip


def sweep(connection: Connection, repeats: int, level_db: float) -> Iterator[RoundTrip]:
    """The device's own period, then each block size that opens and returns the probe."""
    yield measure(connection, repeats, level_db)
    for block in SWEPT_BLOCKS:
        try:
            yield measure(
                dataclasses.replace(connection, block=block, buffer=block / connection.rate_hz), repeats, level_db
            )
        except DeviceError:
            continue
