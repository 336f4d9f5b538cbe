"""Run settings on a scene, with the target and the rest passing through the mixture's own weights."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rtsep.arrays.steering import grid_for
from rtsep.assembly.snapshot import Snapshot
from rtsep.config import SETTINGS, Config
from rtsep.dsp.angles import turn
from rtsep.errors import InputError, unknown
from rtsep.hearing.fitting import calibration_db
from rtsep.lab import metrics
from rtsep.lab.domes import at_the_eardrum
from rtsep.lab.hearing_scores import hearing_scores
from rtsep.lab.scene import Scene
from rtsep.processor import Audio, Processor, pieces

SETTLE_S, SHORTEST_S = 1.0, 2.0
MASKS_ON_A_BEAM = ("binary", "soft", "smoothed")
ORACLES = ("oracle binary", "oracle Wiener")

MEASURES = {  # heading and decimals
    "sinr_gain_db": ("ΔSINR dB", 1),
    "weighted_sinr_gain_db": ("ΔIW-SINR dB", 1),
    "distortion_db": ("Distortion dB", 1),
    "sdr_db": ("SDR dB", 1),
    "sdr_gain_db": ("ΔSDR dB", 1),
    "estoi": ("ESTOI", 3),
    "estoi_gain": ("ΔESTOI", 3),
    "bearing_error_deg": ("Bearing error °", 1),
    "ild_error_db": ("ILD error dB", 2),
    "itd_error_us": ("ITD error µs", 0),
    "haspi": ("HASPI", 3),
    "mbstoi": ("MBSTOI", 3),
}

Figures = dict[str, float]


@dataclass(frozen=True)
class Trial:
    """Each signal is (samples, outputs), aligned with the scene."""

    config: Config
    ears: list[int]  # the reference channels
    mixture: Audio
    target: Audio
    rest: Audio
    snapshots: Sequence[Snapshot] = ()
    dome: str = "closed"


def run(scene: Scene, config: Config, stages: Sequence[Any] = (), dome: str = "closed") -> Trial:
    """Of the parameters in `config`, each method gets those that it declares."""
    config = config.replace(
        azimuth_deg=scene.azimuth_deg if config.azimuth_deg is None else config.azimuth_deg
    ).with_array(scene.array)
    processor = Processor(config.replace(parameters=None), scene.rate_hz, stages=stages, parts=3)
    processor.set(
        **{name: value for name, value in (config.parameters or {}).items() if name in processor.live_settings}
    )
    blocks, snapshots = [], []
    for block in processor.aligned(pieces(np.hstack([scene.mixture, scene.target, scene.rest]), scene.rate_hz // 10)):
        blocks.append(block)
        snapshots.append(processor.snapshot())
    ears = [scene.array.channels[ear] for ear in processor.layout.references]
    direct = np.hstack([part[:, ears] for part in (scene.mixture, scene.target, scene.rest)])
    direct *= 10 ** (calibration_db(config) / 20)
    heard = at_the_eardrum(np.concatenate(blocks), direct, dome, processor.delay_samples, scene.rate_hz)
    mixture, target, rest = np.hsplit(heard, 3)
    return Trial(processor.config, ears, mixture, target, rest, snapshots, dome)


def unseparated(scene: Scene, trial: Trial) -> Trial:
    """What the gains are measured against: the raw microphones, through the same fitting and dome."""
    if trial.config.is_fitted or trial.dome != "closed":
        return run(scene, trial.config.replace(method="bypass", parameters=None), dome=trial.dome)
    mixture, target, rest = (part[:, trial.ears] for part in (scene.mixture, scene.target, scene.rest))
    return Trial(trial.config, trial.ears, mixture, target, rest)


def run_oracle(scene: Scene, like: Trial, binary: bool) -> Trial:
    """A mask that knows the parts, on the reference microphones: a ceiling for any mask without a beam."""
    from scipy.signal import ShortTimeFFT, windows  # slow to import

    size = 4 * round(metrics.FRAME_S * scene.rate_hz / 4)
    stft = ShortTimeFFT(np.sqrt(windows.hann(size, sym=False)), size // 4, scene.rate_hz)
    spectra = stft.stft(np.stack([scene.target[:, like.ears].T, scene.rest[:, like.ears].T]))
    wanted, unwanted = (np.abs(spectra) ** 2).sum(1)
    mask = wanted > unwanted if binary else wanted / (wanted + unwanted + 1e-30)
    target, rest = stft.istft(spectra * mask, k1=len(scene.target)).swapaxes(1, 2).astype(np.float32)
    return Trial(
        like.config.replace(method="bypass", audiogram=None, gains=None), like.ears, target + rest, target, rest
    )


def paper_measures(scene: Scene, trial: Trial, plain: Trial | None = None) -> Figures:
    """Madhu's three. A mask's distortion is measured against the beam that it filters, as in the paper."""
    rate_hz, plain = scene.rate_hz, plain or unseparated(scene, trial)
    undistorted = (
        run(scene, trial.config.replace(method="dsb", parameters=None), dome=trial.dome).target
        if trial.config.method in MASKS_ON_A_BEAM
        else plain.target
    )
    rows = []
    for target, rest, heard, noise, reference in zip(
        trial.target.T, trial.rest.T, plain.target.T, plain.rest.T, undistorted.T, strict=True
    ):
        row = {
            "sinr_gain_db": metrics.sinr_db(target, rest) - metrics.sinr_db(heard, noise),
            "weighted_sinr_gain_db": metrics.weighted_sinr_db(target, rest, rate_hz)
            - metrics.weighted_sinr_db(heard, noise, rate_hz),
        }
        rows.append(
            row
            if trial.config.method == "dsb"
            else row | {"distortion_db": metrics.spectral_distortion_db(target, reference, rate_hz)}
        )
    return mean(rows)


def _early(scene: Scene, trial: Trial) -> Audio:
    """With no early sound known at these microphones, their whole target stands in."""
    known = [scene.array.channels[ear] for ear in (scene.array.ears if scene.array.head else [0])]
    if scene.early is None or known[: len(trial.ears)] != trial.ears or scene.early.shape[1] < len(trial.ears):
        return scene.target[:, trial.ears]
    return scene.early[:, : len(trial.ears)]


def _quality(scene: Scene, trial: Trial, outputs: Audio) -> Figures:
    start, rate_hz = round(SETTLE_S * scene.rate_hz), scene.rate_hz
    return mean([
        {
            "sdr_db": metrics.sdr_db(output, early if scene.dry is None else scene.dry[start:, 0], rate_hz),
            "estoi": metrics.estoi(output, early, rate_hz),
        }
        for output, early in zip(outputs[start:].T, _early(scene, trial)[start:].T, strict=True)
    ])  # fmt: skip


def _bearing_error(scene: Scene, trial: Trial) -> Figures:
    grid = grid_for(scene.array)
    errors = [
        abs(turn(grid.bearing(now.beam_deg), grid.bearing(stay.azimuth_at(now.time_s))))
        for now in trial.snapshots
        for stay in scene.path
        if now.beam_deg is not None and max(stay.start_s, SETTLE_S) < now.time_s < stay.end_s
    ]
    return {"bearing_error_deg": float(np.mean(errors))} if errors else {}


def measure(scene: Scene, trial: Trial) -> Figures:
    plain = unseparated(scene, trial)
    after, before = _quality(scene, trial, trial.mixture), _quality(scene, trial, plain.mixture)
    figures = paper_measures(scene, trial, plain) | after | _bearing_error(scene, trial)
    figures |= {"sdr_gain_db": after["sdr_db"] - before["sdr_db"], "estoi_gain": after["estoi"] - before["estoi"]}
    if len(trial.ears) == 2:
        start, early = round(SETTLE_S * scene.rate_hz), _early(scene, trial)
        cues = np.diff(
            [metrics.interaural_cues(ears[start:], scene.rate_hz) for ears in (trial.mixture, early)], axis=0
        )[0]
        figures |= dict(zip(("ild_error_db", "itd_error_us"), np.abs(cues).tolist(), strict=True))
        figures |= hearing_scores(trial.mixture, early, scene.rate_hz, trial.config)
    return {name: figures[name] for name in MEASURES if name in figures}


def evaluate(
    scene: Scene, variants: Mapping[str, Config], stages: Sequence[Any] = (), dome: str = "closed"
) -> Iterator[tuple[str, Trial, Figures]]:
    """Each variant by its label, then the oracles."""
    if len(scene.target) < SHORTEST_S * scene.rate_hz or not (scene.target.any() and scene.rest.any()):
        raise InputError(
            f"{scene.name}: to be measured, a scene needs {SHORTEST_S:g} s with sound in both the target and the rest."
        )
    declared = set[str]()
    for label, config in variants.items():
        trial = run(scene, config, stages, dome)
        declared.update(trial.config.parameters or ())
        yield label, trial, measure(scene, trial)
    for name in {name for config in variants.values() for name in config.parameters or ()} - declared:
        raise unknown("setting or parameter", name, [*SETTINGS, *declared])
    for label in ORACLES:
        oracle = run_oracle(scene, trial, binary=label == ORACLES[0])
        yield label, oracle, measure(scene, oracle)


def mean(rows: Sequence[Figures]) -> Figures:
    return {
        name: float(np.mean([row[name] for row in rows if name in row]))
        for name in MEASURES
        if any(name in row for row in rows)
    }


def tabulate(figures: Mapping[str, Figures]) -> tuple[list[str], list[list[str]]]:
    """A header and rows of text, with a column for each measure that any row has."""
    names = [name for name in MEASURES if any(name in row for row in figures.values())]
    rows = [
        [label, *(f"{row[name]:z.{MEASURES[name][1]}f}" if name in row else "-" for name in names)]
        for label, row in figures.items()
    ]
    return ["", *(MEASURES[name][0] for name in names)], rows
