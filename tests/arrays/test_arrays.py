import h5py
import numpy as np
import pytest
from scenes import RATE, intelligibility, scene, separated

import rtsep
from rtsep.arrays import steering
from rtsep.arrays.array_files import load_array, presets, write_array
from rtsep.arrays.heads import unit_vectors
from rtsep.assembly.build import array_for
from rtsep.lab.delays import predicted_leads

TRIANGLE = [[0.03, 0, 0], [-0.015, 0.026, 0], [-0.015, -0.026, 0]]
ODAS = """
version = "2.1";  # mapping: { map: (9, 9, 9); }
raw: { fS = 16000; nChannels = 6; interface: { type = "socket"; ip = "127.0.0.1"; port = 1; } }
mapping: { map: (2, 3, 0, 5); }
general: { samplerate: { mu = 16000; }; mics = (
  { mu = ( +0.03, +0.000, +0.0 ); }, { mu = ( -1.5e-2, +0.026, 0 ); }, // silent:
  { mu = ( 1, 1, 1 ); }, { mu = ( -0.015, -0.026, 0 ); }
); };
"""
ACOULAR = """<?xml version="1.1" encoding="utf-8"?><MicArray name="a"><!-- three -->
<pos Name="1" x="	0.03" y="0" z="0"/><pos Name="2" x="-0.015" y="0.026" z="0"/><pos Name="3" X="-0,015" Y="-0.026" Z="0"/></MicArray>"""
FILES = {
    "bare.csv": "0.03,0,0\n-0.015,0.026,0\n-0.015,-0.026,0",
    "flat.csv": "# my array\n# x y\n0.03  0\n-0.015 0.026   # left\n-.015 -.026\n",
    "excel.csv": "\ufeffMy array;;;\r\n;;;\r\nName;X (mm);Y (mm);Z (mm)\r\nA;30;0;0\r\n;;;\r\nB;-15,0;26;0\r\nC;\u221215;-26;0\r\n",
    "quoted.csv": '"y_cm","x_cm"\n"0","3"\n"2,6","-1,5"\n"-2,6","-1,5"\n',
    "tabs.txt": "\tx\ty\tz\n0\t0,03\t0\t0\n1\t-0,015\t0,026\t0\n2\t-0,015\t-0,026\t0\n",
    "spaced.csv": "x, y, z\n0.03, 0, 0\n-0.015, 0.026, 0\n-0.015, -0.026, 0\n",
    "own.yaml": "Unit: MM\npositions:\n- [30, 0]\n- [-15, 26]\n- [-15, -26]\n",
    "named.yml": "positions: [{x: 0.03, y: 0}, {x: -1.5e-2, y: 0.026}, {x: -0.015, y: -0.026, z: 0}]",
    "odas.cfg": ODAS,
    "acoular.xml": ACOULAR,
}


def saved(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_every_form_of_file_gives_the_same_array(tmp_path, name):
    np.testing.assert_allclose(load_array(saved(tmp_path, name, FILES[name])).positions, TRIANGLE)


def test_odas_channels_count_from_one(tmp_path):
    array = load_array(saved(tmp_path, "a.cfg", ODAS))
    assert (array.channels, array.width, array.rate_hz) == ((1, 2, 4), 6, 16_000)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "0,0.1,0.2,0.3\n0,0,0,0\n0,0,0,0", "transposed"),
        ("a.csv", "x,y,z\n0,03,0,0\n0,06,0,0", "decimal commas"),
        ("a.csv", "x,y,z\n0,0,0\n0.1,,0", "line 3: column 2 is empty"),
        ("a.csv", "x,y,z\n0,0,0\n0.1,0,0\nmean,0.05,0", "line 4"),
        ("a.csv", "x,y,z\n0,0,0\n#DIV/0!,0,0\n0.1,0,0", "line 3, column 1"),
        ("a.csv", "x,y,z\n32,0,0\n-32,0,0", "cm or mm"),
        ("a.csv", "0,0,0\n0.1,0,0\n0,0,0", "microphones 0 and 2"),
        ("a.csv", "x (in),y (in)\n0,0\n1,0", "Unknown unit"),
        ("a.csv", "0,0,0\n0,0,0.1", "vertical line"),
        ("a.csv", "".join(f"{m / 100},0,0\n" for m in range(33)), "limit is 32"),
        ("a.yaml", "positions: [[0, 0], [0.1, 0]]\nchannels: [1, 1]", "its own channel"),
        ("a.yaml", "positions: [[0,03, 0, 0], [0,06, 0, 0]]", "must be"),
        ("a.xml", '<Calib><pos factor="1"/></Calib>', "<Calib>"),
        ("a.cfg", '@include "other.cfg"', "@include"),
        ("a.sofa", "text", "not a SOFA file"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(rtsep.InputError, match=message):
        load_array(saved(tmp_path, name, text))


def test_an_odd_size_is_questioned_and_the_unit_can_be_given(tmp_path, caplog):
    path = saved(tmp_path, "a.csv", "0,0\n2.5,0")
    assert array_for(rtsep.Config(array=path, array_unit="cm")).aperture_m == 0.025
    assert not caplog.text
    assert "0 to 180" in steering.limits_of(load_array(path))
    assert "2.5 m across. Is that right?" in caplog.text


@pytest.mark.parametrize("name", presets())
def test_every_preset_is_sourced_and_saves_unchanged(tmp_path, name):
    array = load_array(name)
    write_array(tmp_path / "a.yaml", array)
    again = load_array(tmp_path / "a.yaml")
    assert array.notes["source"]
    assert "Not checked on hardware" in presets()[name].read_text()
    assert (again.positions.tolist(), again.channels, again.width, again.head) == (
        array.positions.tolist(),
        array.channels,
        array.width,
        array.head,
    )


@pytest.mark.parametrize(
    ("settings", "second"),
    [
        ({"rotate_deg": 90}, [-0.026, -0.015, 0]),
        ({"mirror": True}, [0.015, 0.026, 0]),
        ({"upright": True}, [0.015, 0, 0.026]),
    ],
)
def test_mounting(settings, second):
    np.testing.assert_allclose(array_for(rtsep.Config(array=TRIANGLE, **settings)).positions[1], second, atol=1e-9)


def test_the_shell_spacing_is_adjustable():
    assert np.ptp(array_for(rtsep.Config(array="bte-2x2", front_to_rear_mm=14)).positions[:, 0]) == pytest.approx(0.014)


def test_a_sphere_has_woodworths_delay_and_a_shadow():
    ears = load_array("in-ear")
    left, right = predicted_leads(ears, unit_vectors([60], 0))[0]
    assert left - right == pytest.approx(0.085 / 343 * (np.pi / 3 + np.sin(np.pi / 3)), rel=0.08)
    low, high = np.abs(steering.responses(ears, unit_vectors([60], 0), np.array([20.0, 6000.0]))[0].T)
    np.testing.assert_allclose(low, 1, atol=0.01)
    assert high[0] > 1.7
    assert high[1] < 0.8


@pytest.mark.parametrize(("clockwise", "left_y"), [(False, 0.09), (True, 0.09), (False, -0.09)])
def test_a_sofa_head_steers_even_if_its_labels_are_mirrored(tmp_path, caplog, clockwise, left_y):
    azimuths, frequency_hz = np.arange(0, 360, 10), np.fft.rfftfreq(256, 1 / 44_100)
    heard = steering.responses(load_array("in-ear"), unit_vectors(azimuths, 0), frequency_hz)
    with h5py.File(tmp_path / "head.sofa", "w") as file:
        file["Data.IR"], file["Data.SamplingRate"] = np.roll(np.fft.irfft(heard), 60, axis=2), [44_100]
        file["ReceiverPosition"] = [[[0], [left_y], [0]], [[0], [-left_y], [0]]]
        file["SourcePosition"] = [[-azimuth if clockwise else azimuth, 0, 1.5] for azimuth in azimuths]
        file["SourcePosition"].attrs["Type"] = np.bytes_("spherical")
    room = scene(35, 300, array="in-ear")
    measured = separated(room, array=tmp_path / "head.sofa", binaural=True)
    assert intelligibility(measured, room) == pytest.approx(
        intelligibility(separated(room, binaural=True), room), abs=0.02
    )
    assert ("clockwise" in caplog.text) == clockwise
    assert scene(35, array=tmp_path / "head.sofa", seconds=1).mixture.shape == (RATE, 2)
