from pathlib import Path

import pytest

import rtsep
from rtsep.cli.process import CODINGS
from rtsep.files import pcm

ROOT = Path(__file__).parents[1]


def test_config_yaml_explains_the_defaults():
    assert rtsep.Config.load(ROOT / "config.yaml") == rtsep.Config()
    assert (ROOT / "config.yaml").read_text().endswith(rtsep.Config().to_yaml())


def test_names_that_are_repeated_to_keep_help_quick_agree():
    assert set(CODINGS) == set(pcm.CODINGS)


def test_settings_survive_saving(tmp_path):
    saved = rtsep.Config(
        array=[[0, 0, 0], [0.1, 0, 0]], azimuth_deg=-30, binaural=True, feedback="off", listener="null: #1"
    )
    (tmp_path / "c.yaml").write_text(saved.to_yaml())
    loaded = rtsep.Config.load(tmp_path / "c.yaml")
    assert loaded.replace(array=None) == saved.replace(array=None)
    assert rtsep.Processor(loaded.replace(listener=None), 16_000).layout.array.aperture_m == 0.1


def test_a_file_as_people_type_it(tmp_path):
    (tmp_path / "mics.csv").write_text("0,0,0\n0.1,0,0\n")
    (tmp_path / "c.yaml").write_text(
        "\ufeffArray: mics.csv\r\nAzimuth_deg: 045\r\nmethod: ' Soft'\r\nlatency_ms: 1e1\r\nbinaural: Yes\r\nwidth_deg:\r\n"
    )
    assert rtsep.Config.load(tmp_path / "c.yaml") == rtsep.Config(
        array=tmp_path / "mics.csv", azimuth_deg=45, method="soft", latency_ms=10, binaural=True
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("azimuth: 30", "Did you mean 'azimuth_deg'"),
        ("latency_ms: 50", "latency_ms is 50, but must be from 2 to 32"),
        ("latency_ms: 7,5", "a point for decimals"),
        ("width_deg: .nan", "must be a number"),
        ("method: smooth", "Did you mean 'smoothed'"),
        ("method: soft\nMethod: dsb", "'method' is given twice"),
        ("- soft", "name: value"),
        ("method: soft\n\tlatency_ms: 5", "line 2"),
        ("array: " + "[" * 5000, "nesting"),
        ("a: &a [1]\nb: *a", "aliases"),
        ("model: [1, 2]", "model is .* but must be the name of a file"),
        pytest.param("#" * 2**21, "over the limit", id="huge"),
    ],
)
def test_mistakes_name_the_value_and_the_fix(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(rtsep.InputError, match=message):
        rtsep.Config.load(tmp_path / "c.yaml")


def test_a_config_never_runs_code(tmp_path):
    (tmp_path / "c.yaml").write_text(f"array: !!python/object/apply:os.mkdir ['{tmp_path}/ran']")
    with pytest.raises(rtsep.InputError):
        rtsep.Processor(rtsep.Config.load(tmp_path / "c.yaml"), 16_000)
    assert not (tmp_path / "ran").exists()
