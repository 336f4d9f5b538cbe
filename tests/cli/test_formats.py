"""Files as other programs write them, whole and damaged. `bypass` shows what reading and writing do to the sound."""

import json
import resource
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scenes import RATE, level_db, noise
from servers import need

from rtsep.files import encoding, wav
from rtsep.files.audio import read_audio
from rtsep.lab.demo import VOICES

PLAIN = ("--method", "bypass")
SECONDS = 6


def ffmpeg(*arguments):
    need("ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True, stdin=subprocess.DEVNULL)


def tags_of(name):
    need("ffprobe")
    command = ["ffprobe", "-v", "error", "-show_entries", "format_tags:stream_tags", "-of", "json", name]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return {
        key.lower(): text for part in (found["format"], *found["streams"]) for key, text in part.get("tags", {}).items()
    }


def heard(name):
    return read_audio(Path(name), RATE)[0][:, 0]


def error_db(out, wanted):
    return level_db(out[: len(wanted)] - wanted) - level_db(wanted)


@pytest.fixture
def voice(cli):
    sound = 0.5 * heard(VOICES[0])[: SECONDS * RATE]
    soundfile.write("clean.wav", sound, RATE)
    return sound


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp3", "-ar 44100 -q:a 4"),
        ("a.m4a", "-b:a 64k"),
        ("alac.m4a", "-c:a alac"),
        ("a.opus", ""),
        ("a.ogg", ""),
        ("a.webm", "-ar 48000"),
        ("a.wv", ""),
        ("a.caf", ""),
        ("a.aiff", "-c:a pcm_s24be"),
        ("ulaw.wav", "-c:a pcm_mulaw"),
        ("unsized.flac", "-seekable 0"),
        ("film.mp4", f"-f lavfi -i color=s=32x32:d={SECONDS} -c:v mpeg4 -ar 48000"),
        ("a:b ü.flac", ""),
    ],
)
def test_what_ffmpeg_writes_comes_out_whole_and_aligned(cli, voice, name, options):
    ffmpeg("-i", "clean.wav", *options.split(), f"./{name}")
    assert not cli("process", name, "out.wav", *PLAIN).err
    assert 0 <= len(heard("out.wav")) - len(voice) < 1024
    assert error_db(heard("out.wav"), voice) < -13


def test_an_mp3_with_no_length_header_is_read_to_its_end(cli, voice):
    soundfile.write("clean.wav", np.r_[noise(RATE), voice], RATE)
    ffmpeg("-i", "clean.wav", "-ar", 44_100, "-q:a", 4, "-write_xing", 0, "a.mp3")
    assert not cli("process", "a.mp3", "out.wav", *PLAIN).err
    assert len(heard("out.wav")) / RATE == pytest.approx(SECONDS + 1.05, abs=0.05)


@pytest.mark.parametrize(
    ("name", "channels", "writer"),
    [
        *((name, 6, "ffmpeg") for name in ("a.ogg", "a.opus", "a.m4a", "a.flac")),
        ("a.ogg", 4, "libsndfile"),
        ("a.ogg", 6, "libsndfile"),
        ("a.ogg", 8, "libsndfile"),
        ("a.ogg", 16, "libsndfile"),
        ("a.opus", 6, "libsndfile"),
        ("a.aiff", 16, "libsndfile"),
    ],
)
def test_channels_come_in_the_order_in_which_they_were_recorded(cli, name, channels, writer):
    pitches_hz = 40 + 5 * np.arange(channels)  # low enough for a codec's bass channel
    tones = 0.3 * np.sin(2 * np.pi * np.outer(np.arange(RATE) / RATE, pitches_hz))
    soundfile.write("tones.wav", tones, RATE)
    if writer == "ffmpeg":
        ffmpeg("-i", "tones.wav", name)
    else:
        soundfile.write(name, tones, RATE, **{"format": "OGG", "subtype": "OPUS"} if name == "a.opus" else {})
    audio, rate_hz = read_audio(Path(name))
    assert rate_hz == RATE
    np.testing.assert_array_equal(np.abs(np.fft.rfft(audio[:RATE], axis=0)).argmax(0), pitches_hz)


@pytest.mark.parametrize("stated", [0, 32_000, 0xFFFFFFFF])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT", "ULAW"])
def test_a_wav_whose_header_was_never_finished_is_read_to_its_end(cli, voice, stated, subtype):
    soundfile.write("a.wav", voice, RATE, subtype)
    data = bytearray(Path("a.wav").read_bytes())
    at = data.index(b"data") + 4
    data[4:8], data[at : at + 4] = struct.pack("<I", min(stated + at - 4, 2**32 - 1)), struct.pack("<I", stated)
    Path("stale.wav").write_bytes(data)
    assert not cli("process", "stale.wav", "out.wav", *PLAIN).err
    np.testing.assert_allclose(heard("out.wav"), heard("a.wav"), atol=1e-4)


@pytest.mark.parametrize("after", [b"TAG" + 125 * b"x", b"LIST\4\0\0\0INFO", bytes(5000), b"ID3\3" + bytes(range(99))])
def test_what_follows_the_sound_of_a_wav_is_not_sound(cli, voice, after):
    Path("a.wav").write_bytes(Path("clean.wav").read_bytes() + after)
    assert len(heard("a.wav")) == len(voice)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg", "a.opus", "a.aiff", "a.mka"])
def test_a_file_that_was_cut_off_is_processed_as_far_as_it_goes(cli, voice, name):
    ffmpeg("-i", "clean.wav", name)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 2 // 3])
    assert "cut off" in cli("process", name, "out.wav", *PLAIN).err
    assert 2.5 < len(out := heard("out.wav")) / RATE < 4.5
    assert error_db(voice, out[:-2000]) < -10


@pytest.mark.parametrize("name", ["a.flac", "a.mp3", "a.ogg", "a.m4a"])
def test_sound_that_cannot_be_decoded_is_an_error_and_the_rest_is_kept(cli, voice, name):
    ffmpeg("-i", "clean.wav", name)
    data = bytearray(Path(name).read_bytes())
    data[len(data) // 2 : len(data) * 6 // 10] = bytes(len(data) * 6 // 10 - len(data) // 2)
    Path(name).write_bytes(data)
    message = cli("process", name, "out.wav", *PLAIN, status=1).err
    assert 0.4 < float(message.partition("about ")[2].split()[0]) < 2.2
    assert len(heard("out.wav")) == pytest.approx(len(voice), abs=0.15 * RATE)
    assert (
        name == "a.mp3" or error_db(heard("out.wav")[-RATE // 3 :], voice[-RATE // 3 :]) < -10
    )  # MP3 has no timestamps


@pytest.mark.parametrize("name", ["o.wav", "o.flac", "o.aiff", "o.ogg", "o.opus", "o.mp3", "o.m4a", "o.caf"])
@pytest.mark.parametrize("rate_hz", [RATE, 44_100])
def test_each_output_is_whole_has_the_tags_and_may_be_made_again(cli, voice, name, rate_hz):
    ffmpeg("-i", "clean.wav", "-ar", rate_hz, "-metadata", "title=Café 2", "-metadata", "artist=A", "in.flac")
    for _ in range(2):
        cli("process", "in.flac", name, *PLAIN)
    assert 0 <= len(heard(name)) - len(voice) < (1024 if name == "o.m4a" else 2)
    assert error_db(heard(name), voice) < -13
    assert (tags_of(name)["title"], tags_of(name)["artist"]) == ("Café 2", "A")


@pytest.mark.parametrize("by_way_of", ["b.wav", "b.flac", "b.mp3"])
def test_timecode_and_ixml_carry_over(cli, voice, by_way_of):
    ffmpeg("-i", "clean.wav", "-write_bext", 1, "-metadata", "time_reference=1234567890", "a.wav")
    ixml = b"<BWFXML><SCENE>A101</SCENE></BWFXML>"
    with Path("a.wav").open("ab") as file:
        file.write(b"iXML" + struct.pack("<I", len(ixml)) + ixml)
    cli("process", "a.wav", by_way_of)
    cli("process", by_way_of, "c.wav")
    assert tags_of(by_way_of)["time_reference"] == tags_of("c.wav")["time_reference"] == "1234567890"
    with Path("c.wav").open("rb") as file:
        assert wav.read_contents(file).metadata.chunks[b"iXML"] == ixml
    assert soundfile.info("c.wav").frames == len(voice)


@pytest.mark.parametrize("peak", [4, 30_000])
def test_a_float_file_above_full_scale_keeps_its_waveform(cli, voice, peak):
    soundfile.write("hot.wav", peak * voice / np.abs(voice).max(), RATE, "FLOAT")
    assert "turned down by" in cli("process", "hot.wav", "out.wav", *PLAIN).err
    out = heard("out.wav")
    assert 0.87 < np.abs(out).max() < 10 ** (-1 / 20)
    assert error_db(out / np.abs(out).max(), voice / np.abs(voice).max()) < -80


@pytest.mark.parametrize("name", ["o.wav", "o.flac", "o.ogg", "o.opus", "o.mp3", "o.m4a", "o.aiff"])
def test_a_disk_that_fills_in_the_last_block_is_an_error(cli, voice, name):
    cli("process", "clean.wav", name, *PLAIN)
    before, limits = Path(name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 10, limits[1]))
    try:
        message = cli("process", "clean.wav", name, *PLAIN, status=1).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"Cannot write {name}" in message
    assert (sorted(map(str, Path().iterdir())), Path(name).read_bytes()) == (["clean.wav", name], before)


@pytest.mark.parametrize("options", ["", "-seekable 0"])
def test_aiff_past_its_size_is_an_error_and_wav_goes_on(cli, voice, monkeypatch, options):
    monkeypatch.setattr(encoding, "LARGEST_32_BIT_BYTES", 100_000)
    ffmpeg("-i", "clean.wav", *options.split(), "a.flac")
    assert "4 GB" in cli("process", "a.flac", "out.aiff", status=1).err
    cli("process", "a.flac", "out.wav")
    assert soundfile.info("out.wav").frames == len(voice)


def test_a_rate_that_changes_on_the_way_keeps_its_pitch(cli, voice):
    for rate_hz in (44_100, 32_000):
        ffmpeg("-i", "clean.wav", "-ar", rate_hz, f"{rate_hz}.aac")
    Path("a.aac").write_bytes(Path("44100.aac").read_bytes() + Path("32000.aac").read_bytes())
    cli("process", "a.aac", "out.wav", *PLAIN)
    assert len(heard("out.wav")) / RATE == pytest.approx(2 * SECONDS, abs=0.2)


def test_joined_mp3s_are_one_recording(cli, voice):
    ffmpeg("-i", "clean.wav", "-metadata", "title=A", "-write_id3v1", 1, "a.mp3")
    Path("b.mp3").write_bytes(2 * Path("a.mp3").read_bytes())
    assert not cli("process", "b.mp3", "out.wav", *PLAIN).err
    assert len(heard("out.wav")) / RATE == pytest.approx(2 * SECONDS, abs=0.2)


def test_a_batch_gives_wav_for_what_it_cannot_write(cli, voice):
    ffmpeg("-i", "clean.wav", "call.webm")
    cli("process", "call.webm", "clean.wav", "out/")
    assert sorted(path.name for path in Path("out").iterdir()) == ["call.wav", "clean.wav"]
