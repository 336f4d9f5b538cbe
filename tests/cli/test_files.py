import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scenes import RATE, SQUARE, intelligibility, noise, scene, separated

from rtsep.files import pcm
from rtsep.files.audio import write_audio

STEER = ("--array", SQUARE, "--azimuth", "40")
PIPE = (sys.executable, "-m", "rtsep", "process", "-", "-", *STEER)


def read(path):
    return soundfile.read(path, dtype="float32", always_2d=True)[0]


@pytest.fixture
def heard(cli):
    soundfile.write("in.wav", scene(40, 160).mixture, RATE, "FLOAT")
    return scene(40, 160)


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from rtsep.cli import run; run(['--help']); print({'numpy', 'numba', 'rich'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.endswith("set()\n")


def test_the_demo_separates_both_talkers(cli):
    talkers = json.loads(cli("demo", "--json").out)["talkers"]
    assert [talker["sdr_after_db"] - talker["sdr_before_db"] > 9 for talker in talkers] == [True, True]
    assert read("rtsep-demo/before.wav").shape == read("rtsep-demo/after.wav").shape


def test_file_pipe_and_api_give_the_same_samples(cli, heard):
    cli("process", "in.wav", "out.wav", *STEER, "--tracks", "tracks.csv")
    wav = subprocess.run(PIPE, input=Path("in.wav").read_bytes(), capture_output=True, check=True).stdout
    raw = subprocess.run(
        [*PIPE, "--raw", "f32le", "--rate", "16000"], input=heard.mixture.tobytes(), capture_output=True, check=True
    ).stdout
    np.testing.assert_array_equal(read("out.wav"), separated(heard))
    assert wav[44:] == raw == separated(heard).tobytes()
    with Path("tracks.csv").open() as file:
        assert {round(float(row["azimuth_deg"]), -1) for row in csv.DictReader(file)} >= {40, 160}


def test_a_pipe_answers_as_audio_comes_and_ends_quietly_when_closed():
    with subprocess.Popen(
        [*PIPE, "--raw", "s16le", "--rate", "16000"], stdin=-1, stdout=-1, stderr=-1, bufsize=0
    ) as process:
        process.stdin.write(bytes(8 * 600))
        assert len(process.stdout.read(1000)) == 2 * (600 - 511)
        process.stdout.close()
        process.stdin.write(bytes(8 * 600))
        assert process.wait(30) == 0
        assert b"Error" not in process.stderr.read()


@pytest.mark.parametrize("coding", pcm.CODINGS)
def test_pcm_agrees_with_libsndfile(tmp_path, coding):
    audio, format = noise(50, 3), pcm.Format(coding, RATE, 3)
    (tmp_path / "a.wav").write_bytes(pcm.header(format) + pcm.encode(audio, coding))
    np.testing.assert_array_equal(read(tmp_path / "a.wav"), pcm.decode(pcm.encode(audio, coding), format))
    np.testing.assert_allclose(read(tmp_path / "a.wav"), audio, atol=2**-8 if coding == "u8" else 2**-16)


@pytest.mark.parametrize(
    ("name", "kind", "subtype", "kept"),
    [
        ("a.wav", "WAV", "PCM_16", "PCM_16"),
        ("a.WAV", "WAVEX", "PCM_24", "PCM_24"),
        ("a.wav", "RF64", "DOUBLE", "DOUBLE"),
        ("a.wav", "WAV", "ULAW", "PCM_16"),
        ("a.flac", "FLAC", "PCM_24", "PCM_24"),
        ("a.aif", "AIFF", "PCM_16", "PCM_16"),
        ("a.ogg", "OGG", "VORBIS", "VORBIS"),
        ("a.mp3", "MP3", "MPEG_LAYER_III", "MPEG_LAYER_III"),
    ],
)
def test_formats_keep_their_length_and_sample_format(cli, name, kind, subtype, kept):
    soundfile.write(name, noise(30_000), 44_100, subtype, format=kind)
    cli("process", name, f"out-{name}")
    assert (len(read(f"out-{name}")), soundfile.info(f"out-{name}").subtype) == (len(read(name)), kept)


def test_one_file_per_microphone(cli, heard):
    for m in range(4):
        soundfile.write(f"{m}.wav", heard.mixture[:, m], RATE, "FLOAT")
    cli("process", "0.wav", "1.wav", "2.wav", "3.wav", "out.wav", *STEER)
    np.testing.assert_array_equal(read("out.wav"), separated(heard))


def test_one_bad_file_does_not_stop_a_batch(cli, heard):
    Path("bad.wav").write_text("not audio")
    Path("copy.wav").write_bytes(Path("in.wav").read_bytes())
    assert "bad.wav" in cli("process", "in.wav", "bad.wav", "copy.wav", "out/", "--jobs", 2, *STEER, status=1).err
    assert sorted(path.name for path in Path("out").iterdir()) == ["copy.wav", "in.wav"]
    np.testing.assert_array_equal(read("out/copy.wav"), separated(heard))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("in.wav", "./in.wav", *STEER), "is also an input"),
        (("in.wav", "link.wav", *STEER), "is also an input"),
        (("in.wav", ".", *STEER), "is also an input"),
        (("in.wav", "old.wav", *STEER, "--tracks", "in.wav"), "is also an input"),
        (("in.wav", "in.wav", "take.wav", *STEER), "is not an output of rtsep"),
        (("in.wav", "take.wav", *STEER), "give --overwrite"),
        (("in.wav", "new.wav", *STEER, "--tracks", "new.wav"), "another output"),
        (("in.wav", "new.wav", "--config", "c.yaml", "--tracks", "c.yaml"), "is also an input"),
        (("in.wav", "new.wav", *STEER, "--audiogram", "ears.csv", "--tracks", "ears.csv"), "is also an input"),
        (("in.wav", "ears.wav", *STEER, "--audiogram", "ears.csv", "--all-talkers", "--overwrite"), "is also an input"),
        (("in.wav", "ears.wav", *STEER, "--all-talkers"), "ears.csv exists"),
        (("processed.wav", "new.wav", "--array", "respeaker-xvf3800"), "firmware"),
        (("in.wav", "old.wav", "--azimuth", 40), "needs the microphones' positions"),
        (("in.wav", "old.wav", "--array", "respeaker-6mic"), "4 channels, but respeaker-6mic needs 8"),
        (("in.wav", "old.wav", "--array", "respeaker-usb"), "Did you mean 'respeaker-usb-v2'"),
        (("in.wav", "old.wav", *STEER, "--latency-ms", 1), "from 2 to 32"),
        (("none.wav", "old.wav"), "No such file"),
        (("empty.wav", "old.wav"), "holds no audio"),
        (("in.wav", "nowhere/out.wav", *STEER), "Cannot write"),
        (("in.wav", "out.xyz", *STEER), "End it in .wav"),
    ],
)
def test_a_mistake_gives_one_error_and_loses_nothing(cli, heard, arguments, message):
    write_audio(Path("old.wav"), noise(10, 1), RATE)
    soundfile.write("take.wav", noise(10), RATE)
    Path("c.yaml").write_text(f"array: {SQUARE}")
    Path("ears.csv").write_text("250,10,15\n1000,20,25\n4000,30,35")
    soundfile.write("processed.wav", np.pad(noise(RATE, 2), ((0, 0), (0, 4))), RATE)
    Path("link.wav").symlink_to("in.wav")
    soundfile.write("empty.wav", np.zeros(0), RATE)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in cli("process", *arguments, status=1).err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_flags_beat_the_config_file(cli, heard):
    Path("c.yaml").write_text(f"array: {SQUARE}\nazimuth_deg: 160\nmethod: soft\n")
    cli("process", "in.wav", "out.wav", "--config", "c.yaml", "--azimuth", 40)
    np.testing.assert_array_equal(read("out.wav"), separated(heard, method="soft"))


def test_locate_lists_the_most_active_first(cli):
    soundfile.write("in.wav", scene(((0, 2, 350),), 160).mixture, RATE)
    talkers = json.loads(cli("locate", "in.wav", "--array", SQUARE, "--json").out)["talkers"]
    assert [talker["azimuth_deg"] for talker in talkers] == pytest.approx([160, 350], abs=4)


def test_all_talkers_keep_their_files_across_a_long_pause(cli):
    heard = scene(((0, 4, 40), (18, 22, 40)), ((1, 22, 200),), seconds=22)
    soundfile.write("in.wav", heard.mixture, RATE, "FLOAT")
    Path("out").mkdir()
    write_audio(Path("out/talker-3.wav"), noise(10, 1), RATE)  # from an earlier run
    cli("process", "in.wav", "out", "--array", SQUARE, "--all-talkers")
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "talker-1.wav",
        "talker-2.wav",
        "talkers.csv",
        "talkers.rttm",
    ]
    assert intelligibility(read("out/talker-1.wav"), heard) > intelligibility(separated(heard), heard) - 0.04
    with Path("out/talkers.csv").open() as file:
        turns = [row for row in csv.DictReader(file) if row["talker"] == "1"]
    assert float(turns[0]["start_s"]) < 1
    assert 18 < float(turns[-1]["end_s"]) <= 22
    assert not any(5 < float(row[edge]) < 17 for row in turns for edge in ("start_s", "end_s"))


def test_the_gain_table_shows_spl_only_when_calibrated(cli):
    fit = ("fit", "--audiogram", "N3", "--prescription", "camfit")
    plain = cli(*fit, "--plot", "gains.png")
    assert "SPL" not in plain.out
    assert "not a medical device" in plain.err
    assert "65 dB SPL" in cli(*fit, "--input-full-scale-db-spl", 110, "--output-full-scale-db-spl", 100).out
    assert Path("gains.png").read_bytes().startswith(b"\x89PNG")


def test_files_need_no_portaudio_and_live_names_the_fix(tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    for command, status, message in [("demo", 0, ""), ("devices", 0, "libportaudio2"), ("listen", 1, "libportaudio2")]:
        result = subprocess.run([sys.executable, "-m", "rtsep", command], cwd=tmp_path, capture_output=True, text=True)
        assert (result.returncode, message in result.stderr) == (status, True), result.stderr
