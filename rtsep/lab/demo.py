"""The shipped scene: two synthetic voices at a four-microphone table array, in a simulated room."""

from pathlib import Path

import numpy as np

from rtsep.config import Config
from rtsep.files.audio import read_audio, write_audio
from rtsep.files.sinks import check_replaceable
from rtsep.lab.metrics import sdr_db
from rtsep.processor import separate

FOLDER = Path(__file__).parents[1] / "demo"
MIXTURE = FOLDER / "mixture.flac"
ARRAY = "respeaker-usb-v2"
VOICES = (FOLDER / "voice-1.flac", FOLDER / "voice-2.flac")
AZIMUTHS_DEG = (30.0, 150.0)
SEPARATED = ("after.wav", "after-other.wav")


def run_demo(out: Path, config: Config, overwrite: bool = False) -> list[tuple[Path, float, float, float]]:
    """Write the audio. For each talker: their file, their azimuth, and their SDR before and after."""
    mixture, rate_hz = read_audio(MIXTURE)
    for name in ("mixture.wav", "before.wav", *SEPARATED):
        check_replaceable(out / name, overwrite)
    out.mkdir(parents=True, exist_ok=True)
    write_audio(out / "mixture.wav", mixture, rate_hz, "PCM_16")
    write_audio(out / "before.wav", np.ascontiguousarray(mixture[:, :1]), rate_hz, "PCM_16")
    results = []
    for name, azimuth_deg, voice in zip(SEPARATED, AZIMUTHS_DEG, VOICES, strict=True):
        after, dry = (
            separate(mixture, rate_hz, config.replace(array=ARRAY, azimuth_deg=azimuth_deg)),
            read_audio(voice)[0][:, 0],
        )
        write_audio(out / name, after, rate_hz, "PCM_16")
        results.append(
            (out / name, azimuth_deg, sdr_db(mixture[:, 0], dry, rate_hz), sdr_db(after[:, 0], dry, rate_hz))
        )
    return results
