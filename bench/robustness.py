"""Try the default method on what its usual scenes lack: unusual clean voices, noise alone, and a microphone that dies.

    python bench/robustness.py SPEECH NOISE [VOICES ...]

SPEECH has a subfolder for each talker, and NOISE holds recordings. Each of VOICES is a folder of clean recordings,
which are heard one at a time, with nothing before them.
"""

import sys
from pathlib import Path

import common
import numpy as np

from rtsep import Config, separate
from rtsep.arrays.array_files import load_array
from rtsep.files.audio import audio_files, read_audio
from rtsep.lab.acoustics import Stay, play, rms
from rtsep.lab.metrics import decibels, estoi, sdr_db
from rtsep.lab.recipe import Recipe, Voice
from rtsep.lab.rooms import DiffuseField, FastRoom, Place, Shoebox
from rtsep.lab.simulate import simulate

RATE_HZ, SECONDS, FRAME = 16_000, 10, 512
LOUD_DB, LOST_DB = 20, 10  # a frame within this of the loudest counts, and is lost if it comes out this much lower
TALKERS = 6
ROOM = Shoebox(np.array([6.0, 5.0, 3.0]), 0.4, np.array([2.8, 2.1, 1.2]))
SQUARE = load_array("respeaker-4mic-hat")


def sound(path: Path, seconds: float) -> np.ndarray:
    files = audio_files(path)[:8] if path.is_dir() else [path]
    return np.concatenate([read_audio(file, RATE_HZ)[0][:, 0] for file in files])[: round(seconds * RATE_HZ)]


def lost_percent(heard: np.ndarray, config: Config) -> float:
    before, after = (
        decibels((signal[: signal.size // FRAME * FRAME].reshape(-1, FRAME) ** 2).mean(1))
        for signal in (heard[:, 0], separate(heard, RATE_HZ, config)[:, 0])
    )
    return 100 * float(np.mean((after < before - LOST_DB)[before > np.percentile(before, 98) - LOUD_DB]))


def lost_by_mode(voice: np.ndarray) -> list[float]:
    """As recorded, and then from a metre away in a quiet room: with no direction, and with the right one."""
    rng, padded = np.random.default_rng(0), np.pad(voice, (RATE_HZ // 4, 0))
    room = FastRoom(ROOM, SQUARE, DiffuseField(SQUARE, RATE_HZ), RATE_HZ, rng)
    heard = play(room, padded, [Stay(0, padded.size / RATE_HZ, Place(30, 1.0))], RATE_HZ).full.T
    heard = 0.03 * (heard / rms(heard) + rng.normal(0, 0.003, heard.shape))
    return [
        lost_percent(voice[:, None], Config()),
        lost_percent(heard, Config(array=SQUARE)),
        lost_percent(heard, Config(array=SQUARE, azimuth_deg=30)),
    ]


def gain_db(voice: np.ndarray, noise: np.ndarray) -> float:
    """In SDR, from an SNR of 0 dB."""
    noise = np.resize(noise, voice.size)
    mixture = 0.03 * (voice / rms(voice) + noise / rms(noise))
    return sdr_db(separate(mixture, RATE_HZ)[:, 0], voice, RATE_HZ) - sdr_db(mixture, voice, RATE_HZ)


def cost_of_a_death(array: str, microphone: int, talkers: list[Path]) -> float:
    """In ESTOI, from when it dies on."""
    target, other = (
        Voice(path, [Stay(0, SECONDS, Place(at, 1.3))]) for path, at in zip(talkers, (30, 150), strict=False)
    )
    scene, death = simulate(Recipe("death", array, ROOM, target, [other], snr_db=15)), 3 * RATE_HZ
    failing = scene.mixture
    failing[death:, microphone] = 0
    config = Config(array=scene.array, azimuth_deg=30)
    whole, short = (
        estoi(separate(audio, RATE_HZ, config)[death:, 0], scene.early[death:, 0], RATE_HZ)
        for audio in (scene.mixture, failing)
    )
    return whole - short


def main(speech: Path, noise: Path, *voices: Path) -> None:
    talkers = common.speakers(speech)[:TALKERS]
    lost = {
        folder.name: np.mean([lost_by_mode(sound(file, 30)) for file in audio_files(folder)], 0) for folder in voices
    }
    common.table(
        ["Frames lost, %", "One microphone", "Everyone", "One talker"],
        [[name, *(f"{percent:.1f}" for percent in row)] for name, row in lost.items()],
    )
    sounds = [sound(talker, SECONDS) for talker in talkers]
    gains = {
        path.stem: np.mean([gain_db(voice, sound(path, SECONDS)) for voice in sounds]) for path in audio_files(noise)
    }
    gains["Mean"] = np.mean(list(gains.values()))
    common.table(["Noise at 0 dB", "SDR gain, dB"], [[name, f"{gain:.1f}"] for name, gain in gains.items()])
    rows = [
        [array, *(f"{np.mean([cost_of_a_death(array, m, talkers[n:]) for n in range(3)]):.3f}" for m in (0, 2))]
        for array in ("respeaker-4mic-hat", "respeaker-6mic")
    ]
    common.table(["ESTOI lost when one dies", "The reference", "Another"], rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
