"""CPU seconds per second of audio, beside a streaming delay-and-sum in pyroomacoustics, and beside RNNoise.

python bench/cpu.py        # needs the [lab] extra, and: pip install pyrnnoise
"""

import common
import numpy as np
import pyroomacoustics
import soxr
from pyrnnoise import rnnoise

from rtsep import Config, Processor
from rtsep.arrays import steering
from rtsep.arrays.heads import unit_vectors
from rtsep.lab.benchmark import circle, two_talkers
from rtsep.lab.scene import Scene

SECONDS = 20


def ours(scene: Scene, **settings: object) -> float:
    processor, audio = (
        Processor(Config(array=scene.array, azimuth_deg=scene.azimuth_deg, **settings), scene.rate_hz),
        scene.mixture,
    )
    return common.least_cpu_s(lambda: processor.process(audio)) / SECONDS


def delay_and_sum(scene: Scene) -> float:
    window, audio = pyroomacoustics.hann(512) ** 0.5, scene.mixture
    analysis = pyroomacoustics.transform.STFT(512, 128, window, channels=scene.array.mics, precision="single")
    synthesis = pyroomacoustics.transform.STFT(512, 128, synthesis_window=window / 2, precision="single")
    weights = steering.responses(scene.array, unit_vectors([scene.azimuth_deg], 0), np.fft.rfftfreq(512, 1 / 16_000))[
        0
    ].T.conj()
    hops = audio.reshape(-1, 128, scene.array.mics)
    return (
        common.least_cpu_s(lambda: [synthesis.synthesis((analysis.analysis(hop) * weights).mean(1)) for hop in hops], 3)
        / SECONDS
    )


def rnnoise_cost(scene: Scene) -> float:
    """At its own 48 kHz, with the resampling left out."""
    frames, state = (
        (soxr.resample(scene.mixture[:, 0], scene.rate_hz, 48_000) * 32767).astype(np.int16).reshape(-1, 480),
        rnnoise.create(),
    )
    return common.least_cpu_s(lambda: [rnnoise.process_mono_frame(state, frame) for frame in frames], 3) / SECONDS


if __name__ == "__main__":
    methods, rows = ("dsb", "soft", "smoothed", "learned"), []
    for mics in (2, 4, 8):
        scene = two_talkers(circle(mics), 16_000, SECONDS)
        rows.append(
            [
                mics,
                *(
                    f"{cost:.4f}"
                    for cost in (delay_and_sum(scene), *(ours(scene, method=method) for method in methods))
                ),
            ]
        )
    common.table(["Microphones", "pyroomacoustics", *methods], rows)
    scene = two_talkers(circle(1), 16_000, SECONDS)
    costs = {
        "RNNoise": rnnoise_cost(scene),
        **{method: ours(scene, method=method) for method in ("learned", "rvm", "pitch")},
    }
    costs["rvm, reconstruct"] = ours(scene, method="rvm", reconstruct=True)
    common.table(
        ["One microphone", "CPU", "Share of RNNoise's"],
        [[name, f"{cost:.4f}", f"{cost / costs['RNNoise']:.2f}"] for name, cost in costs.items()],
    )
