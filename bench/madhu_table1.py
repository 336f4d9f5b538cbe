"""Rerun Madhu's Table 1 both tuned and as published, measure each departure, and draw his three figures.

    python bench/madhu_table1.py SPEECH [--recording FOLDER] [--figures FOLDER]

SPEECH has a folder for each speaker, named f_* or m_*. --recording adds the table for Dietzen et al.'s recordings.
"""

import argparse
import contextlib
import dataclasses
import functools
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import common
import numpy as np

from rtsep import Config, Processor
from rtsep.arrays.geometry import MicArray
from rtsep.assembly import build
from rtsep.dsp.spatial.tuning import PUBLISHED, TUNED
from rtsep.files.audio import read_audio
from rtsep.lab import plots
from rtsep.lab.acoustics import Stay, below, rms
from rtsep.lab.evaluate import mean, measure, paper_measures, run
from rtsep.lab.recipe import Recipe, Voice
from rtsep.lab.rooms import Place, Shoebox
from rtsep.lab.scene import Scene
from rtsep.lab.simulate import open_room, simulate
from rtsep.methods.madhu import cepstral, masks

SECONDS = 5
METHODS = ("dsb", "binary", "soft", "smoothed")
ARRAYS = {"5 microphones": [-0.125, -0.095, -0.045, 0.025, 0.125], "2 microphones": [-0.075, 0.075]}
ROWS = {"weighted_sinr_gain_db": "ΔIW-SINR", "sinr_gain_db": "ΔSINR", "distortion_db": "Distortion"}
PAPER = {
    "5 microphones": [(2.77, 5.60, 4.09, 2.82), (3.52, 13.29, 10.43, 7.04), (None, 8.47, 6.18, 3.79)],
    "2 microphones": [(1.12, 4.14, 2.75, 1.76), (2.25, 12.56, 11.18, 7.87), (None, 20.54, 14.42, 6.15)],
}


def recipe(name: str, target: Path, other: Path, t60_s: float = 0.6, seed: int = 0) -> Recipe:
    array = MicArray(name, np.outer(ARRAYS[name], [1, 0, 0]))
    room = Shoebox(np.array([7.5, 6.0, 3.2]), t60_s, np.array([3.45, 2.46, 1.3]))
    first, second = (
        Voice(speech, [Stay(0, SECONDS, Place(azimuth))]) for speech, azimuth in ((target, 90), (other, 150))
    )
    return Recipe(name, array, room, first, [second], fast=False, noise="white", seed=seed, seconds=SECONDS, snr_db=10)


def paper_config(method: str, as_published: bool = False) -> Config:
    return Config(method=method, max_attenuation_db=100, as_published=as_published)


def scenes_of(name: str, voices: list[Path]) -> list[Scene]:
    room, array, field = open_room(recipe(name, *voices[:2]), np.random.default_rng(0))
    shared = SimpleNamespace(response=functools.cache(room.response)), array, field
    pairs = enumerate(itertools.permutations(voices, 2))
    return [simulate(recipe(name, *pair, seed=seed), shared) for seed, pair in pairs]


def measured(scenes: list[Scene], config: Config) -> dict[str, float]:
    return mean([paper_measures(scene, run(scene, config)) for scene in scenes])


def table_1(name: str, scenes: list[Scene], as_published: bool) -> Iterator[list[object]]:
    found = [measured(scenes, paper_config(method, as_published)) for method in METHODS]
    for (key, label), row in zip(ROWS.items(), PAPER[name], strict=True):
        cells = (f"{ours[key]:.2f} ({theirs:.2f})" if theirs else "-" for ours, theirs in zip(found, row, strict=True))
        yield [name, label, *cells]


def undone(*fields: str) -> contextlib.AbstractContextManager:
    return mock.patch.object(build, "TUNED", TUNED._replace(**{name: getattr(PUBLISHED, name) for name in fields}))


def departures(scenes: list[Scene]) -> None:
    """The change in each measure that comes from one departure, with all the others in place."""
    cases = {
        "Bins weighted": ("soft", undone("weigh_bins")),
        "Aliases settled": ("soft", undone("alias_pull")),
        "High bins searched less often": ("soft", undone("searched_bins")),
        "Memory": ("soft", undone("slow_s", "fast_s")),
        "A uniform floor": ("soft", undone("least_floor", "most_spread_deg")),
        "A higher floor in the mask": ("soft", undone("floor_factor", "blind_deg", "decay_odds")),
        "Wider components": ("soft", undone("spread_factor", "error_share")),
        "Tempered priors": ("soft", undone("prior_power")),
        "Threshold": ("binary", mock.patch.object(masks, "THRESHOLD", masks.PUBLISHED_THRESHOLD)),
        "Exponent": ("smoothed", mock.patch.object(cepstral, "EXPONENT", 1.0)),
    }

    def figures(method: str) -> np.ndarray:
        found = mean([measure(scene, run(scene, paper_config(method))) for scene in scenes])
        return np.array([found[key] for key in ("sinr_gain_db", "distortion_db", "sdr_db", "estoi")])

    tuned, rows = {method: figures(method) for method in METHODS[1:]}, []
    for label, (method, change) in cases.items():
        with change:
            *decibels, estoi = tuned[method] - figures(method)
        rows.append([label, method, *(f"{value:+.1f}" for value in decibels), f"{estoi:+.3f}"])
    common.table(["Departure", "Method", "SINR", "Distortion", "SDR", "ESTOI"], rows)


def on_recording(folder: Path) -> None:
    target, other, noise, early = (
        read_audio(folder / f"{name}.wav")[0] for name in ("talker1_image", "talker2_image", "babble", "talker1_early")
    )
    rest = {
        name: below(part.T, [0], rms(target[:, 0]), ratio_db).T
        for name, part, ratio_db in (("other", other, 0), ("noise", noise, 10))
    }
    positions = np.array(json.loads((folder / "index.json").read_text())["mic_positions_m"])
    rows = []
    for name, mics in (("5 microphones", [0, 1, 2, 3, 4]), ("2 microphones, 16 cm", [0, 2])):
        scene = Scene(
            name,
            16_000,
            MicArray(name, positions[mics]),
            90,
            target[:, mics],
            {key: part[:, mics] for key, part in rest.items()},
            early,
        )
        found = [measure(scene, run(scene, paper_config(method))) for method in (*METHODS, "learned")]
        for key, label in (ROWS | {"sdr_gain_db": "ΔSDR", "estoi_gain": "ΔESTOI"}).items():
            rows.append([name, label, *(f"{each[key]:.2f}" if key in each else "-" for each in found)])
    common.table(["Array", "Measure", *METHODS, "learned"], rows)


def draw(voices: list[Path], folder: Path) -> None:
    first = recipe("5 microphones", voices[0], voices[-1])
    scenes = {
        f"T60 {t60_s} s": simulate(dataclasses.replace(first, room=dataclasses.replace(first.room, t60_s=t60_s)))
        for t60_s in (0.2, 0.6, 1.2)
    }
    scene, config = scenes["T60 0.6 s"], paper_config("soft").replace(array=first.array, azimuth_deg=90)
    trials = {method: run(scene, paper_config(method)) for method in (*METHODS, "learned")}
    patterns = {label: plots.mask_pattern(Processor(config, 16_000), each.mixture) for label, each in scenes.items()}
    signals = {"mixture": scene.mixture, "target": scene.target, "interferer": scene.others["interferer-1"]} | {
        name: trial.mixture for name, trial in trials.items()
    }
    plots.save(plots.direction_histogram(trials["soft"].snapshots[30]), folder / "madhu-1.png")
    plots.save(plots.spatial_patterns(patterns), folder / "madhu-2.png")
    plots.save(
        plots.spectrograms({name: audio[:, 0] for name, audio in signals.items()}, 16_000, columns=2),
        folder / "madhu-3.jpg",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option in ("speech", "--recording", "--figures"):
        parser.add_argument(option, type=Path)
    given = parser.parse_args()
    chosen = [*common.speakers(given.speech, "f_")[:5], *common.speakers(given.speech, "m_")[:5]]
    mixed = {name: scenes_of(name, chosen) for name in ARRAYS}
    for published in (False, True):
        lines = [row for name, scenes in mixed.items() for row in table_1(name, scenes, published)]
        common.table(["As published" if published else "Tuned", "dB (the paper's)", *METHODS], lines)
    departures(mixed["5 microphones"][::3])
    if given.recording:
        on_recording(given.recording)
    if given.figures:
        draw(chosen, given.figures)
