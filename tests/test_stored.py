"""What release 0.1.0 wrote must open in every later one."""

from pathlib import Path

import numpy as np
import soundfile
from scenes import RATE, intelligibility, level_db, noise, scene, separated

import rtsep

STORED = Path(__file__).parent / "stored"
ESTOI_IN_0_1_0 = 0.849


def test_a_config_opens():
    config = rtsep.Config.load(STORED / "config.yaml")
    assert (config.array, config.audiogram, config.width_deg, config.max_attenuation_db) == ("bte-2x2", "N3", 15, 50)
    assert rtsep.separate(noise(1000, 4), RATE, config).shape == (1000, 2)


def test_a_recording_replays_with_its_array_and_its_changes(cli):
    cli("process", STORED / "recording", "again.wav")
    saved = soundfile.read(STORED / "recording/output.wav")[0]
    again = soundfile.read("again.wav")[0][: len(saved)]
    steered = slice(2500, 2900)  # after the change of azimuth and volume
    assert abs(level_db(again[steered]) - level_db(saved[steered])) < 3
    assert np.corrcoef(again[400:1600], saved[400:1600])[0, 1] > 0.9


def test_a_model_of_format_1_separates_as_it_did():
    heard = scene(40, 160)
    out = separated(heard, model=STORED / "learned.npz")
    assert intelligibility(out, heard) > ESTOI_IN_0_1_0 - 0.01
