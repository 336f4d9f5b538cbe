"""Whatever is done to a good file, reading it gives a result or an InputError."""

import contextlib
import io
import json

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pythonosc.osc_message import ParseError
from pythonosc.osc_message_builder import build_msg

import rtsep
from rtsep.arrays.array_files import load_array, presets
from rtsep.assembly.build import array_for
from rtsep.control import osc
from rtsep.files import pcm, wav
from rtsep.files.replay import read_changes
from rtsep.files.source import Metadata
from rtsep.files.sources import open_source
from rtsep.hearing.audiograms import load_audiograms
from rtsep.lab.recipe import read_recipe

LISTENER = {
    "audiogram_cfs": [250, 1000, 4000],
    "audiogram_levels_l": [10, 20, 30],
    "audiogram_levels_r": [15, 25.5, 35],
}
GOOD = {
    "array.csv": ("title\nx_mm;y;z;channel\n30;0;0;1\n-15,5;0.02;0;2\n", load_array),
    "array.yaml": (presets()["respeaker-6mic"].read_text().partition("source")[0], load_array),
    "array.cfg": (
        "raw: {fS = 16000; nChannels = 2;} mapping: {map: (1, 2);} general: {mics = ({mu = (0.1, 0, 0);}, {mu = (0, 0, 0);});};",
        load_array,
    ),
    "array.xml": ('<MicArray><pos x="0" y="0" z="0"/><pos x="0.1" y="0" z="0"/></MicArray>', load_array),
    "config.yaml": (
        "array: [[0, 0], [0.1, 0]]\nmethod: soft\nmirror: yes\nrotate_deg: 30\n",
        lambda path: array_for(rtsep.Config.load(path)),
    ),
    "ears.csv": ("frequency,left,right\n250,10,15\n1000,,25\n4000,30,35\n", load_audiograms),
    "ears.json": (json.dumps({"L1": LISTENER}), load_audiograms),
    "scene.yaml": (
        "room: {size_m: [5, 4, 3]}\ntarget: {azimuth_deg: 3, stays: [{end_s: 2}]}\ninterferers: [{azimuth_deg: 9}]\nseed: 1\n",
        read_recipe,
    ),
}
PIECES = st.sampled_from(
    [*",;:\t\n\r \"'#[]{}()<>&*!-.e019\0\ufeff", "nan", "1e999", "null", "[]", "9" * 30]
) | st.text(max_size=3)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), PIECES), max_size=4)


def edited(text, edits):
    for place, removed, added in edits:
        at = int(place * len(text))
        text = text[:at] + added + text[at + removed :]
    return text.encode(errors="surrogatepass")


@pytest.mark.parametrize("name", GOOD)
@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(EDITS)
def test_no_edit_gives_a_traceback(tmp_path, name, edits):
    text, read = GOOD[name]
    (tmp_path / name).write_bytes(edited(text, edits))
    with contextlib.suppress(*[rtsep.InputError] * bool(edits)):
        assert read(tmp_path / name) is not None


def mangled(good):
    """Bytes changed, sizes made negative or huge, and the end cut off."""
    pieces = st.binary(min_size=1, max_size=2) | st.sampled_from([b"\xff\xff\xff\xfc", b"\xfc\xff\xff\xff", bytes(4)])

    def apply(changes, length):
        data = bytearray(good)
        for at, piece in changes:
            data[at : at + len(piece)] = piece
        return bytes(data[:length])

    places = st.integers(0, len(good))
    return st.builds(apply, st.lists(st.tuples(places, pieces), max_size=4), places | st.just(len(good)))


def tagged_wav():
    file = io.BytesIO()
    soundfile.write(file, np.full((10, 2), 0.1), 16_000, format="WAV")
    wav.append_metadata(file, Metadata({"title": "t", "ixml": "<a/>"}, {b"bext": b"short", b"LISTadtl": b"x"}))
    return file.getvalue()


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(mangled(tagged_wav()))
def test_no_damage_to_a_wav_file_gives_a_traceback(tmp_path, data):
    stream = io.BufferedReader(io.BytesIO(data))
    with contextlib.suppress(rtsep.InputError):
        format = pcm.read_header(stream, "it")
        assert all(block.shape[1] == format.channels for block in pcm.blocks(stream, format, 7))
    (tmp_path / "a.wav").write_bytes(data)
    with contextlib.suppress(rtsep.InputError), open_source([tmp_path / "a.wav"]) as source:
        assert all(block.shape[1] == source.channels for block in source.blocks(7))
        wav.append_metadata(io.BytesIO(tagged_wav()), source.metadata)


def osc_bundle(*packets):
    return osc.BUNDLE + bytes(8) + b"".join(len(packet).to_bytes(4) + packet for packet in packets)


@settings(max_examples=400)
@given(mangled(osc_bundle(build_msg("/a", [1, 2.0, "b", True]).dgram, osc_bundle(build_msg("/c", 3).dgram))))
def test_no_damage_to_an_osc_bundle_hangs_or_gives_a_traceback(packet):
    with contextlib.suppress(ValueError, ParseError):
        assert len(list(osc.messages_in(packet))) <= 2


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(EDITS)
def test_no_edit_to_a_recordings_changes_gives_a_traceback(tmp_path, edits):
    (tmp_path / "c.jsonl").write_bytes(edited('{"sample": 128, "set": {"volume_db": -3}}\n' * 2, edits))
    with contextlib.suppress(*[rtsep.InputError] * bool(edits)):
        assert all(isinstance(change.sample, int) for change in read_changes(tmp_path / "c.jsonl", ()))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("wide.csv", "1," * 45_000 + "\n" + "1,2\n" * 4000, "45,000 columns"),
        ("long.csv", "1,2\n" * 200_000, "200,000 lines"),
        ("keys.yaml", "".join(f"k{n}: 1\n" for n in range(60_000)), "over 50,000"),
    ],
    ids=["wide", "long", "keys"],
)
def test_a_huge_table_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(rtsep.InputError, match=message):
        load_array(tmp_path / name)


def test_whole_numbers_may_have_a_space_after_each_comma(tmp_path):
    (tmp_path / "a.csv").write_text("x_mm, y_mm, z_mm\n-32, 0, 0\n0, 32, 0\n")
    np.testing.assert_allclose(load_array(tmp_path / "a.csv").positions, [[-0.032, 0, 0], [0, 0.032, 0]])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", "\ufeff" + json.dumps({"L1": LISTENER})),
        ("a.csv", "250,10,15\n1000,20,25.5\n4000,30,35"),
        (
            "a.csv",
            "\ufeffVisit 2;;\r\n\r\nFrequency (kHz);Right ear;Left ear\r\n4;35;30\r\n0,25;15;10\r\n1;25,5;20\r\n;;\r\n",
        ),
        ("a.txt", "Hz\tL\tR\n250\t10\t15\n500\t\t20.25\n1000\t20\t25.5\n4000\t30\t35"),
    ],
)
def test_audiograms_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    found = [ear.at([125, 500, 1000, 8000]) for ear in load_audiograms(tmp_path / name)]
    np.testing.assert_allclose(found, [[10, 15, 20, 30], [15, 20.25, 25.5, 35]])


def test_an_ambiguous_audiogram_is_refused(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"L1": LISTENER, "L2": LISTENER}))
    (tmp_path / "a.csv").write_text("frequency;left;right\n500;10;15\n1.000;20;25\n")
    with pytest.raises(rtsep.InputError, match="--listener"):
        load_audiograms(tmp_path / "a.json")
    with pytest.raises(rtsep.InputError, match="a frequency in Hz is 1,"):
        load_audiograms(tmp_path / "a.csv")
    assert load_audiograms(tmp_path / "a.json", "L2")[1].loss_db[1] == 25.5
