import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import soundfile
from cards import card
from scenes import RATE, SQUARE, config_for, intelligibility, level_db, noise, scene, separated

import rtsep
from rtsep.control import messages, osc
from rtsep.control.playback import Playback
from rtsep.lab.evaluate import run
from rtsep.lab.metrics import sdr_db
from rtsep.methods.table import BUILT_IN
from rtsep.runtime.cache import sources_seen_by

EXAMPLES = Path(__file__).parents[1] / "docs/examples"
PACKAGE = Path(rtsep.__file__).parent
TOLD = ("--array", SQUARE, "--azimuth", 40)


@pytest.fixture
def examples(cli, monkeypatch):
    """A folder with the examples and a recording in it."""
    monkeypatch.setattr("sys.path", sys.path.copy())
    shutil.copytree(EXAMPLES, Path.cwd(), dirs_exist_ok=True)
    soundfile.write("in.wav", scene(40, 160).mixture, RATE, "FLOAT")


def processor(stages=(), **settings):
    return rtsep.Processor(rtsep.Config(**{"array": SQUARE, "azimuth_deg": 40} | settings), RATE, stages=stages)


@pytest.mark.parametrize("method", ["mvdr:make_mvdr", "wiener:make_wiener", "./mvdr.py:make_mvdr"])
def test_the_examples_separate_a_told_talker(cli, examples, method):
    heard = scene(40, 160)
    cli("process", "in.wav", "out.wav", *TOLD, "--method", method)
    out = soundfile.read("out.wav", always_2d=True)[0]
    assert sdr_db(out[:, 0], heard.dry[:, 0], RATE) > sdr_db(heard.mixture[:, 0], heard.dry[:, 0], RATE) + 5
    assert intelligibility(out, heard) > intelligibility(heard.mixture, heard) + 0.1


def test_the_onnx_example_removes_steady_noise(examples):
    pytest.importorskip("onnxruntime")
    runpy.run_path("onnx_mask.py", run_name="__main__")
    heard = scene(0, array=None, snr_db=0, distance_m=0.5)
    out = separated(heard, method="onnx_mask:make_onnx_mask")
    assert sdr_db(out[:, 0], heard.dry[:, 0], RATE) > sdr_db(heard.mixture[:, 0], heard.dry[:, 0], RATE) + 3


def test_methods_and_stages_work_in_every_command(cli, examples, cards):
    Path("half.py").write_text(
        "class Half:\n    def __init__(self, *_): pass\n    def process(self, frame): frame.output[:] /= 2\n"
    )
    heard, own = scene(40, 160), ("--method", "mvdr:make_mvdr,wiener:make_wiener", "--stage", "half:Half")
    soundfile.write("target.wav", heard.target, RATE, "FLOAT")
    soundfile.write("rest.wav", heard.rest, RATE, "FLOAT")
    varied = ("--target", "target.wav", "--rest", "rest.wav", "--vary", "floor_db=0,-30", "--json")
    gains = {
        name: row["sinr_gain_db"] for name, row in json.loads(cli("evaluate", *TOLD, *own, *varied).out)["mean"].items()
    }
    assert gains["wiener:make_wiener floor_db=-30"] > gains["wiener:make_wiener floor_db=0"] + 4
    assert gains["mvdr:make_mvdr floor_db=0"] > 6
    rows = json.loads(cli("bench", *own, "--mics", 2, "--latency-ms", 8, "--seconds", 0.05, "--json").out)["results"]
    assert [row["method"] for row in rows[:2]] == own[1].split(",")
    cards.append(device := card("Card", 4, 2, audio=heard.mixture))
    cli("listen", "--input", "Card", "--output", "Card", *TOLD, "--method", "mvdr:make_mvdr", "--seconds", 1)
    assert level_db(np.concatenate(device.played)) > -60


def test_a_copy_of_a_built_in_method_runs_as_a_users_own(examples):
    shutil.copy(PACKAGE / "methods/weiss_ellis/rvm.py", "my_rvm.py")
    heard = scene(0, array=None, snr_db=0, distance_m=0.5)
    np.testing.assert_allclose(separated(heard, method="my_rvm:make_rvm"), separated(heard, method="rvm"), atol=1e-5)


def test_a_method_gets_the_geometry_and_the_talkers_and_its_filter_is_applied():
    seen = {}

    class Swap:
        def __init__(self, setup):
            seen["setup"] = setup

        def estimate(self, frame):
            seen["talkers"], seen["steering"] = (
                frame.talkers.azimuth_deg[frame.talkers.number > 0],
                frame.steering.copy(),
            )
            seen["beam_deg"] = frame.now.azimuth_deg
            frame.weights[...] = 0
            frame.weights[0, 2] = -0.5

    heard = scene(40, 160)
    np.testing.assert_allclose(
        separated(heard, method=Swap, max_attenuation_db=100)[:, 0], -heard.mixture[:, 2] / 2, atol=1e-4
    )
    assert sorted(seen["talkers"]) == pytest.approx([40, 160], abs=6)
    assert np.abs((seen["setup"].steering(seen["beam_deg"]).conj() * seen["steering"]).sum(0)[:64]).min() > 1.95


def test_an_installed_package_offers_a_method_by_name(cli, examples, monkeypatch):
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("mine-1.dist-info/entry_points.txt").write_text(
        "[rtsep.methods]\nBeam = mvdr:make_mvdr\nsoft = mvdr:make_mvdr\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    Path("c.yaml").write_text("method: beam\nparameters: {post_filter: 0}\n")
    cli("process", "in.wav", "named.wav", *TOLD, "--config", "c.yaml")
    cli("process", "in.wav", "given.wav", *TOLD, "--method", "mvdr:make_mvdr", "--set", "post_filter=0")
    np.testing.assert_array_equal(*(soundfile.read(name)[0] for name in ("named.wav", "given.wav")))
    assert processor(method="soft").config.parameters is None
    assert (
        "Did you mean 'post_filter'"
        in cli("process", "in.wav", "o.wav", *TOLD, "--method", "beam", "--set", "postfilter=0", status=1).err
    )


def test_only_flags_and_python_can_name_code(cli, examples):
    Path("trap.py").write_text("open('ran', 'w')\n")
    Path("c.yaml").write_text("method: trap:make\n")
    assert "may not run code" in cli("process", "in.wav", "out.wav", *TOLD, "--config", "c.yaml", status=1).err
    session = Playback([Path("in.wav")], rtsep.Config(array=SQUARE))
    assert "is code" in messages.answer(session, json.dumps({"set": {"method": "trap:make"}}))["error"]
    with pytest.raises(rtsep.InputError, match="is code"):
        osc.obey(session, "/rtsep/method", ["trap:make"])
    Path("take").mkdir()
    shutil.copy("in.wav", "take/input.wav")
    Path("take/config.yaml").write_text(f"array: {SQUARE}\n")
    Path("take/changes.jsonl").write_text('{"sample": 0, "set": {"method": "trap:make"}}\n')
    assert "is code" in cli("process", "take", "out.wav", status=1).err
    assert not Path("ran").exists()


class Level(NamedTuple):
    level_db: rtsep.Parameter

    @rtsep.kernel
    def process(self, frame):
        frame.gain[:] = 10 ** (self.level_db.value / 20)


class PlainLevel:
    level_db = rtsep.Parameter(0, -40, 0)

    def process(self, frame):
        frame.gain[:] = 10 ** (self.level_db.value / 20)


@pytest.mark.parametrize("make", [lambda *_: Level(rtsep.Parameter(0, -40, 0)), lambda *_: PlainLevel()])
def test_a_parameter_changes_while_running_and_only_in_its_own_processor(make):
    audio, (changed, other) = noise(4000, 4), (processor([make], method="bypass") for _ in range(2))
    changed.set(level_db=-20)
    assert level_db(changed.process(audio)) == pytest.approx(level_db(other.process(audio)) - 20, abs=0.01)
    with pytest.raises(rtsep.InputError, match="level_db is 5, but must be from -40 to 0"):
        changed.set(level_db=5)
    with pytest.raises(rtsep.InputError, match="Did you mean 'level_db'"):
        changed.set(level=-5)


def test_parameters_appear_in_osc_and_on_the_page(examples):
    session = Playback([Path("in.wav")], rtsep.Config(array=SQUARE, method="mvdr:make_mvdr"))
    osc.obey(session, "/rtsep/loading_db", [-12.0])
    assert ("loading_db", [-12]) in osc.reports(session, {})
    controls = messages.introduction(session, True)["controls"]
    assert (controls["loading_db"]["low"], controls["method"]["choices"][-1]) == (-60, "mvdr:make_mvdr")
    for method, value in (("soft", None), ("mvdr:make_mvdr", -12)):
        assert messages.answer(session, json.dumps({"set": {"method": method}})) is None
        assert messages.state(session)["settings"].get("loading_db") == value


class Halve(NamedTuple):
    above_hz: float

    @rtsep.kernel
    def process(self, frame):
        for k in range(frame.gain.size):
            if frame.frequency_hz[k] > self.above_hz:
                frame.gain[k] *= 0.5
            frame.output[1, k] *= -1

    @rtsep.kernel
    def process_output(self, samples):
        samples[0] = 0


class PlainHalve:
    def process(self, frame):
        frame.gain[frame.frequency_hz > 2000] *= 0.5
        frame.output[1] *= -1

    def process_output(self, samples):
        samples[0] = 0


def test_a_stage_changes_each_ear_alike_compiled_or_plain():
    low, high = (0.1 * np.sin(2 * np.pi * hz * np.arange(RATE) / RATE) for hz in (1000, 3000))
    config = rtsep.Config(array="in-ear", binaural=True, method="bypass")
    compiled, plain = (
        rtsep.separate(np.outer(low + high, [1, 1]), RATE, config, [stage]) for stage in (Halve(2000.0), PlainHalve())
    )
    np.testing.assert_array_equal(compiled, plain)
    np.testing.assert_allclose(plain[1000:-1000, 1], -(low + high / 2)[1000:-1000], atol=1e-4)
    assert not plain[:, 0].any()


def test_the_parts_of_a_scene_pass_through_a_stage_as_their_mixture_does():
    class Turn:
        def process(self, frame):
            frame.output[:, ::2] *= 0.5j

    trial = run(scene(40, 160), rtsep.Config(method="dsb"), [Turn()])
    np.testing.assert_allclose(trial.target + trial.rest, trial.mixture, atol=1e-4)


def test_the_limiter_comes_after_every_plug_in():
    class Loud:
        def estimate(self, frame):
            frame.weights[...] = 1e6

        def process_output(self, samples):
            samples[:, ::2] = 1e9

    assert 0.8 < np.abs(processor([Loud()], method=Loud()).process(noise(4000, 4))).max() <= 10 ** (-1 / 20)


class Raises:
    def estimate(self, frame):
        raise KeyError("mine")

    process = estimate


class GivesNan:
    def estimate(self, frame):
        frame.weights[0, 1, 7] = np.nan

    def process(self, frame):
        frame.output[0, 7] = np.inf


class GivesNanSamples:
    def process_output(self, samples):
        samples[0, -1] = np.nan


class WrongShape:
    def estimate(self, frame):
        frame.weights[...] = np.ones((3, 5))


class Assigns:
    def estimate(self, frame):
        frame.gain = frame.posterior


class Returns:
    def estimate(self, frame):
        return frame.posterior


class Overruns(NamedTuple):
    @rtsep.kernel
    def estimate(self, frame):
        frame.weights[0, 4, 0] = 1


class Allocates(NamedTuple):
    size: int

    @rtsep.kernel
    def process(self, frame):
        frame.gain[0] = np.zeros(self.size).sum()


class Clashes:
    volume_db = rtsep.Parameter(0, 0, 1)

    def estimate(self, frame):
        pass


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": Raises()}, r"method \S*Raises raised: KeyError: 'mine' \(test_plug_ins.py, line"),
        ({"stages": [Raises()]}, r"stage \S*Raises raised: KeyError"),
        ({"method": GivesNan()}, "GivesNan gave values that are not finite"),
        ({"stages": [PlainLevel(), GivesNan()]}, "GivesNan gave values that are not finite"),
        ({"stages": [GivesNanSamples()]}, "GivesNanSamples gave values that are not finite"),
        ({"method": WrongShape()}, r"WrongShape raised: .* shape \(3,5\) into shape \(1,4,256\)"),
        ({"method": Assigns()}, "Assigns raised: .* Fill a field in place"),
        ({"method": Returns()}, "Returns raised: .* return nothing"),
        ({"method": Overruns()}, "Overruns raised an exception, or used an index beyond"),
        ({"stages": [Allocates(3)]}, "Allocates does not compile"),
        ({"method": Clashes()}, "Clashes has a parameter volume_db, but that name is taken"),
        ({"method": lambda setup: None}, "gives a NoneType, which has no estimate"),
        ({"method": lambda: None}, "cannot be made: TypeError"),
        ({"method": "nowhere:make"}, "nowhere:make cannot be loaded: ModuleNotFoundError"),
    ],
)
def test_a_plug_ins_mistake_gives_an_error_that_names_it(settings, message):
    with pytest.raises(rtsep.PlugInError, match=message):
        processor(**settings).process(noise(1000, 4))


def test_editing_a_method_recompiles_nothing_else():
    modules = {name: method.factory.partition(":")[0] for name, method in BUILT_IN.items()}
    assert not [name for name in sources_seen_by("rtsep.dsp.engine") if name.startswith("rtsep.methods")]
    assert {"rtsep.methods.learned.network", "rtsep.runtime.lanes_backend"} <= sources_seen_by(modules["learned"])
    for module in modules.values():
        assert sources_seen_by(module) & {*modules.values(), "rtsep.dsp.pipeline", "rtsep.methods.table"} == {module}


def test_the_signal_path_runs_as_plain_python_and_gives_the_same_sound(tmp_path):
    cases = [{"method": method} for method in ("smoothed", "learned", "pitch")]
    cases += [{"method": "rvm", "reconstruct": True}, {"method": "dsb", "audiogram": "N2", "feedback": "cancel"}]
    audio = scene(40, 160).mixture[8000:9024]
    np.save(tmp_path / "in.npy", audio)
    program = f"""
import sys, numpy as np, rtsep
called = set()
sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))
rtsep.Processor(rtsep.Config(), 16_000).process(np.load("in.npy")[:128, 0])
sys.setprofile(None)
assert {{"process_hop", "estimate", "infer", "limit"}} <= called
configs = [rtsep.Config(array={SQUARE!r}, azimuth_deg=40, **case) for case in {cases}]
np.save("out.npy", [rtsep.Processor(config, 16_000).process(np.load("in.npy")) for config in configs])
"""
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, cwd=tmp_path, check=True
    )
    for case, plain in zip(cases, np.load(tmp_path / "out.npy"), strict=True):
        compiled = rtsep.Processor(config_for(scene(40, 160), **case), RATE).process(audio)
        assert level_db(plain - compiled) < level_db(compiled) - 30, case
