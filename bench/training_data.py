"""Make the training folders that come from Debian's packages: rendered music, sampled sounds and two more languages.

sudo apt install ffmpeg fluidsynth fluid-soundfont-gm musescore-general-soundfont-lossless
sudo apt install sonic-pi-samples asterisk-core-sounds-{it,ru}-g722
python bench/training_data.py OUT
"""

import re
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from rtsep.files.audio import read_audio, write_audio

RATE_HZ = 16_000
SOUNDFONTS = ("/usr/share/sounds/sf2/FluidR3_GM.sf2", "/usr/share/sounds/sf2/MuseScore_General_Full.sf2")
SAMPLES, PROMPTS = Path("/usr/share/sonic-pi/samples"), Path("/usr/share/asterisk/sounds")
PIECES, PIECE_S, TICKS_PER_S = 400, 15, 960  # pieces for each sound font
INSTRUMENTS = sorted(set(range(112)) - {52, 53, 54, 85, 91, 94})  # of General MIDI, less those that are voices
ENSEMBLES = (INSTRUMENTS, range(8), range(24, 40), range(40, 52), range(56, 80))  # any, keys, guitars, strings, winds
DRUMS = 9  # the channel
VIBRATO, EXPRESSION, REVERB = 1, 11, 91  # MIDI controllers
SCALE = (0, 2, 4, 5, 7, 9, 11)


def expression(rng: np.random.Generator, channel: int) -> Iterator[tuple[float, bytes]]:
    """A part's vibrato and hall, and its swells."""
    yield 0.0, bytes([0xB0 + channel, VIBRATO, rng.choice([0, 0, 30, 70])])
    yield 0.0, bytes([0xB0 + channel, REVERB, rng.integers(128)])
    times_s, knots = np.arange(0, PIECE_S, 0.05), rng.integers(rng.choice([50, 110]), 128, rng.integers(4, 40))
    for time_s, level in zip(times_s, np.interp(times_s, np.linspace(0, PIECE_S, knots.size), knots), strict=True):
        yield time_s, bytes([0xB0 + channel, EXPRESSION, int(level)])


def compose(rng: np.random.Generator) -> list[tuple[float, bytes]]:
    """Timed MIDI messages: a few parts that wander over one scale. One alone would be too like a singer."""
    beat_s, key, ensemble = rng.uniform(0.12, 0.6), rng.integers(12), ENSEMBLES[rng.integers(len(ENSEMBLES))]
    events, shortest = [], rng.choice([0.4, 0.7, 0.98])  # of a note's length: from staccato to legato
    for channel in [*range(rng.integers(2, 7)), *[DRUMS] * (rng.random() < 0.3)]:
        events.append((0.0, bytes([0xC0 + channel, 0 if channel == DRUMS else rng.choice(ensemble)])))
        events.extend(expression(rng, channel))
        time_s, degree, chord = 0.0, rng.integers(20, 46), [0, 2, 4][: rng.choice([1, 1, 2, 3])]
        while time_s < PIECE_S:
            length_s, degree = beat_s * rng.choice([1, 1, 2, 2, 4]), np.clip(degree + rng.integers(-2, 3), 18, 50)
            notes = [key + 12 * ((degree + step) // 7) + SCALE[(degree + step) % 7] for step in chord]
            for note in [rng.choice([36, 38, 42, 42, 46, 51])] if channel == DRUMS else notes * (rng.random() < 0.92):
                events.append((time_s + 0.001, bytes([0x90 + channel, note, rng.integers(60, 115)])))
                events.append((time_s + length_s * rng.uniform(shortest, 1), bytes([0x80 + channel, note, 0])))
            time_s += length_s
    return sorted(events)


def midi_file(events: list[tuple[float, bytes]]) -> bytes:
    ticks = np.diff([0, *(round(time_s * TICKS_PER_S) for time_s, _ in events)])
    track = b"".join(
        bytes([0x80 | tick >> 7, tick & 0x7F]) + message for tick, (_, message) in zip(ticks, events, strict=True)
    )
    track += b"\x00\xff\x2f\x00"
    return struct.pack(">4sIHHH4sI", b"MThd", 6, 0, 1, TICKS_PER_S // 2, b"MTrk", len(track)) + track


def render_music(folder: Path) -> None:
    for seed, font in enumerate(np.repeat(SOUNDFONTS, PIECES)):
        score, sound = folder / "piece.mid", folder / f"piece-{seed}.wav"
        score.write_bytes(midi_file(compose(np.random.default_rng(seed))))
        subprocess.run(["fluidsynth", "-niq", "-r", "32000", "-O", "float", "-F", sound, font, score], check=True)
        score.unlink()
        write_audio(sound, read_audio(sound, RATE_HZ)[0][: PIECE_S * RATE_HZ, :1].copy(), RATE_HZ)


def copy_samples(folder: Path) -> None:
    for path in SAMPLES.glob("*.flac"):
        if soundfile.info(path).duration > 1 and not re.search("choir|burp|cineboom|mehackit|rewind", path.stem):
            write_audio(folder / f"{path.stem}.wav", read_audio(path, RATE_HZ)[0][:, :1].copy(), RATE_HZ)


def decode_prompts(folder: Path) -> None:
    for speaker in (path for path in PROMPTS.glob("??_??_*") if not path.is_symlink()):
        spoken = [
            path for path in sorted(speaker.glob("*.g722")) if not re.search("beep|tone|monkeys|join|leave", path.stem)
        ]
        command = ["ffmpeg", "-v", "error", "-f", "g722", "-i", "-", "-f", "f32le", "-"]
        decoded = subprocess.run(command, input=b"".join(map(Path.read_bytes, spoken)), capture_output=True, check=True)
        write_audio(folder / f"{speaker.name}.wav", np.frombuffer(decoded.stdout, np.float32)[:, None], RATE_HZ)


if __name__ == "__main__":
    for name, make in {"speech": decode_prompts, "samples": copy_samples, "music": render_music}.items():
        (made := Path(sys.argv[1]) / name).mkdir(parents=True)
        make(made)
