"""How a live run went: time taken against the deadline, dropouts and delay."""

import collections
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rtsep.live import meter
from rtsep.live.stream import Stream


@dataclass(frozen=True)
class CallTimes:
    """In microseconds. The percentiles are upper edges of buckets 2% wide."""

    median: float
    p99_9: float
    worst: float


def bucket_edges_us(buckets: int) -> NDArray[np.floating]:
    return 2 ** (np.arange(1, buckets + 1) / meter.BUCKETS_PER_OCTAVE) / 1000


def call_times(histogram: NDArray[np.int64], worst_ns: int) -> CallTimes:
    ranks = np.searchsorted(np.cumsum(histogram), np.array([0.5, 0.999]) * histogram.sum())
    median, p99_9 = np.minimum(bucket_edges_us(histogram.size)[ranks], worst_ns / 1000)
    return CallTimes(float(median), float(p99_9), worst_ns / 1000)


@dataclass(frozen=True)
class Stats:
    """How a live run has gone. `listen --stats` writes the same."""

    input: str
    output: str
    host_api: str
    rate_hz: int
    output_rate_hz: int
    period_ms: float  # of the longest callback
    seconds: float
    callbacks: int
    callback_us: CallTimes  # their `median`, `p99_9` and `worst` time
    load: float  # share of one core
    dropouts: int
    dropouts_by_cause: dict[str, int]
    delay_ms: float  # from input to output
    delay_ms_by_cause: dict[str, float]
    worker_thread: bool
    realtime_priority: bool
    reconnections: int


@dataclass
class Tally:
    """Sums over the streams of one run, which a reconnection replaces."""

    seconds: float = 0.0
    busy_ns: int = 0
    worst_ns: int = 0
    histogram: NDArray[np.int64] = field(default_factory=lambda: meter.make_meter(1).histogram)
    dropouts: collections.Counter[str] = field(default_factory=collections.Counter)

    def plus(self, stream: Stream) -> Tally:
        route, dropouts = stream.route, self.dropouts.copy()
        dropouts.update(stream.dropouts())
        busy_ns = sum(int(each.counts.busy_ns) for each in (route.input_meter, route.output_meter, route.worker_meter))
        worst_ns = max(self.worst_ns, int(route.input_meter.counts.worst_ns))
        return Tally(
            self.seconds + stream.heard_s,
            self.busy_ns + busy_ns,
            worst_ns,
            self.histogram + route.input_meter.histogram,
            dropouts,
        )


def summarise(earlier: Tally, stream: Stream, algorithm_ms: float, reconnections: int) -> Stats:
    tally, connection = earlier.plus(stream), stream.connection
    delays_ms = stream.delays_ms() | {"algorithm": algorithm_ms}
    return Stats(
        input=connection.input.title,
        output=connection.output.name,
        host_api=connection.input.host_api,
        rate_hz=connection.rate_hz,
        output_rate_hz=connection.output_hz,
        period_ms=1000 * stream.period_s,
        seconds=tally.seconds,
        callbacks=int(tally.histogram.sum()),
        callback_us=call_times(tally.histogram, tally.worst_ns),
        load=tally.busy_ns / 1e9 / max(tally.seconds, 1e-3),
        dropouts=tally.dropouts.total(),
        dropouts_by_cause=dict(tally.dropouts),
        delay_ms=sum(delays_ms.values()),
        delay_ms_by_cause=delays_ms,
        worker_thread=stream.route.worker_margin > 0,
        realtime_priority=stream.realtime,
        reconnections=reconnections,
    )
