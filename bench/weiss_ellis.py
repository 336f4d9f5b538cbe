"""Rerun Weiss and Ellis's experiments on one voice. Needs the [lab] extra and scikit-learn.

    python bench/weiss_ellis.py VOICE NOISE [--figure FILE]

VOICE is a folder of one speaker's sentences. NOISE has train/ and test/, with the files named in `noises`.
"""

import argparse
import contextlib
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock

import common
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import mutual_info_score
from sklearn.svm import SVC

from rtsep import Config
from rtsep.files.audio import audio_files, read_audio
from rtsep.lab import plots
from rtsep.lab.metrics import sinr_db
from rtsep.methods.models import save_model
from rtsep.methods.weiss_ellis import features, reconstruct
from rtsep.methods.weiss_ellis.bands import BANDS, triangles
from rtsep.processor import Processor, pieces
from rtsep.runtime.jit import aligned, zeros
from rtsep.runtime.records import Counter
from rtsep.training import frames
from rtsep.training import rvm as rvm_training
from rtsep.training.frames import TIMING, at_snr, clean_frames, labelled_frames
from rtsep.training.gmm import train_gmm
from rtsep.training.rvm import train_rvm

RATE_HZ, HOP, SNRS_DB = 16_000, 128, (-5, 0, 5, 10)
SYSTEMS = ("pitch", "rvm-hard", "rvm", "oracle")


def noises(folder: Path, speech: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
    """Seen noises are trained on in their first half, and tested in their second."""
    rng = np.random.default_rng(0)
    shaped = np.fft.irfft(np.abs(np.fft.rfft(speech)) * np.exp(2j * np.pi * rng.random(speech.size // 2 + 1))).astype(
        np.float32
    )

    def read(name: str) -> np.ndarray:
        return read_audio(folder / f"{name}.flac", RATE_HZ)[0][:, 0]

    return {
        "seen": {"cafe": read("train/cafe"), "speech-shaped": shaped, "helicopter": read("train/machine_helicopter")},
        "unseen": {
            "car": read("test/car"),
            "white": rng.standard_normal(speech.size, np.float32),
            "construction": read("test/construction"),
        },
        "music": {"strings": read("test/music_strings")},
    }


class Imposed:
    """A stage that applies given gains, one row a hop."""

    def __init__(self, gains: np.ndarray) -> None:
        self.rows = iter(gains)

    def process(self, frame) -> None:
        frame.gain[:] = next(self.rows, 0)


def masks_of(config: Config, mixture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The product's mask and normalised power at every hop."""
    processor, rows = Processor(config, RATE_HZ), []
    for block in pieces(mixture, HOP):
        processor.process(block)
        rows.append((processor.engine.pipeline.frame.gain.copy(), processor.engine.pipeline.frame.power.copy()))
    return tuple(np.swapaxes(rows, 0, 1))


def reconstructed(masks: np.ndarray, powers: np.ndarray, gmm: dict, as_published: bool = False) -> np.ndarray:
    level, model, gains = (
        reconstruct.make_speech_level(TIMING.frequency_hz, TIMING.step_s),
        reconstruct.make_reconstructor(gmm, TIMING.frequency_hz, as_published),
        zeros(*masks.shape),
    )
    for gain, mask, power in zip(gains, masks, powers, strict=True):
        gain[:] = mask
        reconstruct.observe(level, aligned(power), gain)
        reconstruct.reconstruct(model, level.observed, gain)
    return gains


def output_snr_db(gains: np.ndarray, mixture: np.ndarray, speech: np.ndarray) -> float:
    out = np.concatenate(list(Processor(Config(method="bypass"), RATE_HZ, stages=[Imposed(gains)]).aligned([mixture])))[
        :, 0
    ]
    return sinr_db(speech, out - speech)


def trial(speech: np.ndarray, noise: np.ndarray, model: Path, gmm: dict) -> dict[str, float]:
    mixture, parts = speech + noise, labelled_frames(speech, noise)[1]
    truth, masks, found = parts[:, 0] > parts[:, 1], {}, {}
    for system in SYSTEMS[:-1]:
        masks[system], powers = masks_of(Config(method=system, model=None if system == "pitch" else model), mixture)
    masks["oracle"] = truth @ triangles(TIMING.frequency_hz)
    for system, mask in masks.items():
        found[system] = output_snr_db(mask, mixture, speech)
        found[f"{system} + GMM"] = output_snr_db(reconstructed(mask, powers, gmm), mixture, speech)
        found[f"{system} + GMM as published"] = output_snr_db(reconstructed(mask, powers, gmm, True), mixture, speech)
    found["pitch as published"] = output_snr_db(
        masks_of(Config(method="pitch", as_published=True), mixture)[0], mixture, speech
    )
    kept = {
        system: masks[system][:, triangles(TIMING.frequency_hz).argmax(1)] > 0.5 for system in ("pitch", "rvm-hard")
    }
    for system, said in kept.items():
        found[f"{system} false positives"] = (said & ~truth).sum() / (~truth).sum()
        found[f"{system} deletions"] = (~said & truth).sum() / truth.sum()
        found[f"{system} speech energy lost"] = parts[:, 0][~said].sum() / parts[:, 0].sum()
        found[f"{system} noise energy kept"] = parts[:, 1][said].sum() / parts[:, 1].sum()
    for system, said in (kept | {"both": kept["pitch"] + 2 * kept["rvm-hard"]}).items():
        found[f"{system} bits"] = mutual_info_score(truth.ravel(), said.ravel()) / np.log(2)
    return found


def frames_of(speech: np.ndarray, kinds: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Every frame of the speech once, each in one of the noises at one of the levels."""
    mixes = [
        labelled_frames(speech, at_snr(speech, np.resize(noise, speech.size), snr_db))
        for noise in kinds
        for snr_db in SNRS_DB
    ]
    stacked, parts = (np.concatenate([mix[part][n :: len(mixes)] for n, mix in enumerate(mixes)]) for part in range(2))
    return stacked, parts[:, 0] > parts[:, 1]


def accuracy(rvm: dict, test: tuple) -> float:
    distances = cdist(test[0] @ rvm["projection"], rvm["vectors"], "sqeuclidean")
    return float(((np.exp(-0.5 * distances) @ rvm["weights"] + rvm["bias"] > 0) == test[1]).mean())


def against_svm(rvm: dict, training: tuple, test: tuple) -> None:
    points, unseen = (each @ rvm["projection"] for each in (training[0], test[0]))
    machines = [SVC(gamma=0.5).fit(points, training[1][:, band]) for band in range(BANDS)]
    svm_right = np.transpose([machine.predict(unseen) for machine in machines]) == test[1]
    common.table(["Classifier", "Vectors a band", "Accuracy"], [
        ["RVM", f"{np.count_nonzero(rvm['weights']) / BANDS:.0f}", f"{accuracy(rvm, test):.1%}"],
        ["SVM", f"{np.mean([machine.support_.size for machine in machines]):.0f}", f"{svm_right.mean():.1%}"],
    ])  # fmt: skip


def feature_departures(speech: list[np.ndarray], noise: list[list[np.ndarray]]) -> None:
    """The RVM's accuracy with each change to the paper's features undone. Each list is for training, then testing."""
    cases = {
        "As shipped": contextlib.nullcontext(),
        "No principal components": mock.patch.object(rvm_training, "DIMENSIONS", features.FEATURES),
        "No background taken off": mock.patch.object(frames, "make_context", _context_with_no_background),
    }
    rows = []
    for label, change in cases.items():
        with change:
            training, test = map(frames_of, speech, noise, strict=True)
            rows.append([label, f"{accuracy(train_rvm(*training, 0, int), test):.1%}"])
    common.table(["Features", "Accuracy"], rows)


def _context_with_no_background(*arguments) -> features.Context:
    return features.make_context(*arguments)._replace(rise=0.0, fall=0.0, frames=Counter(value=2**60))


def draw(means: dict, path: Path) -> None:
    figure = plots.new_figure(10, 6)
    top, bottom = figure.subplots(2, 3)
    for axes, group in zip(top, ("seen", "unseen", "music"), strict=True):
        for index, system in enumerate(SYSTEMS):
            for name, style in ((system, "--"), (f"{system} + GMM", "-")):
                axes.plot(
                    SNRS_DB, [means[group, snr_db][name] for snr_db in SNRS_DB], style, color=f"C{index}", label=name
                )
        axes.plot(SNRS_DB, SNRS_DB, ":", color="grey", label="mixture")
        axes.set(title=f"Noise: {group}", ylabel="Output SNR (dB)", xticks=SNRS_DB)
    panels = {
        "Share of cells": ("false positives", "deletions"),
        "Share of energy": ("noise energy kept", "speech energy lost"),
        "Mutual information": ("bits",),
    }
    for axes, (title, measures) in zip(bottom, panels.items(), strict=True):
        for system, colour in (("pitch", "C0"), ("rvm-hard", "C1"), ("both", "black")):
            for name, style in zip((f"{system} {measure}" for measure in measures), ("-", "--"), strict=False):
                if name in means["seen", 0]:
                    axes.plot(
                        SNRS_DB,
                        [(means["seen", at][name] + means["unseen", at][name]) / 2 for at in SNRS_DB],
                        style,
                        color=colour,
                        label=name,
                    )
        axes.set(title=title, xlabel="Input SNR (dB)", xticks=SNRS_DB, ylim=(0, axes.get_ylim()[1] * 1.4))
    figure.legend(*top[0].get_legend_handles_labels(), frameon=False, loc="outside upper center", ncols=5)
    for axes in bottom:
        axes.legend(frameon=False, fontsize=7)
    plots.save(figure, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option in ("voice", "noise", "--figure"):
        parser.add_argument(option, type=Path)
    given = parser.parse_args()
    voice = np.concatenate([read_audio(path, RATE_HZ)[0][:, 0] for path in audio_files(given.voice)])
    for_rvm, for_gmm, for_test = voice[: 20 * RATE_HZ], voice[: 80 * RATE_HZ], voice[-20 * RATE_HZ :]
    groups = noises(given.noise, for_gmm)
    for_training = [noise[: noise.size // 2] for noise in groups["seen"].values()]
    training = frames_of(for_rvm, for_training)
    groups["seen"] = {name: noise[noise.size // 2 :] for name, noise in groups["seen"].items()}
    rvm = train_rvm(*training, 0, int)
    gmm = {name: array.astype(np.float32) for name, array in train_gmm(clean_frames(for_gmm), 0, int).items()}
    against_svm(rvm, training, frames_of(for_test, list(groups["seen"].values())))
    feature_departures([for_rvm, for_test], [for_training, list(groups["seen"].values())])
    rows = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        save_model(model := Path(folder) / "rvm.npz", "rvm", rvm)
        for group, kinds in groups.items():
            for snr_db in SNRS_DB:
                rows[group, snr_db] = [
                    trial(for_test, at_snr(for_test, np.resize(noise, for_test.size), snr_db), model, gmm)
                    for noise in kinds.values()
                ]
    means = {key: {name: np.mean([row[name] for row in found]) for name in found[0]} for key, found in rows.items()}
    common.table(
        ["Mean from -5 to 10 dB", *groups],
        [
            [name, *(f"{np.mean([means[group, at][name] for at in SNRS_DB]):.2f}" for group in groups)]
            for name in means["seen", 0]
        ],
    )
    if given.figure:
        draw(means, given.figure)
