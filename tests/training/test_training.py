import re
from collections import defaultdict

import numpy as np
import pytest
import soundfile
from scenes import RATE, SQUARE, noise, scene, separated

import rtsep
from rtsep.lab.demo import VOICES
from rtsep.methods.models import SHIPPED, save_model, shipped_model
from rtsep.training.gmm import train_gmm
from rtsep.training.rvm import fit_machine
from rtsep.training.scenes import World, everyone_example, mono_example, one_talker_example
from rtsep.training.sounds import Sounds


def test_the_rvm_is_sparse_and_calibrated():
    rng = np.random.default_rng(0)
    points = rng.uniform(-3, 3, (1500, 2))
    chance = 1 / (1 + np.exp(4 * (np.linalg.norm(points, axis=1) - 2)))
    basis = np.hstack([np.ones((1500, 1)), np.exp(-0.25 * ((points[:, None] - points[:300]) ** 2).sum(2))])
    machine = fit_machine(basis, (rng.random(1500) < chance).astype(float))
    assert len(machine.active) < 15
    assert np.abs(1 / (1 + np.exp(-basis[:, machine.active] @ machine.weights)) - chance).mean() < 0.04


def test_em_recovers_a_gaussian_mixture():
    frames = np.vstack([noise(3000, 4, scale=1) + 5, noise(1000, 4, scale=2, seed=1) - 5])
    model = train_gmm(frames, 0, lambda done: None, components=2)
    order = np.argsort(-model["weights"])
    np.testing.assert_allclose(model["weights"][order], [0.75, 0.25], atol=0.01)
    np.testing.assert_allclose(model["means"][order].mean(1), [5, -5], atol=0.1)
    np.testing.assert_allclose(model["deviations"][order].mean(1), [1, 2], atol=0.1)


@pytest.mark.parametrize("make", [one_talker_example, everyone_example, mono_example])
def test_training_scenes_are_seeded_and_hold_their_target(make):
    world = World(Sounds([[voice] for voice in VOICES], []))
    for seed in range(4):
        first, second = (make(np.random.default_rng(seed), world) for _ in range(2))
        np.testing.assert_array_equal(first.heard, second.heard)
        assert np.isfinite(first.heard).all()
        assert (first.heard @ first.early[0]).max() >= 0.5 * np.sum(first.early[0] ** 2)


def test_the_pool_plays_each_scene_in_order_with_its_own_state():
    torch = pytest.importorskip("torch")
    from rtsep.training.pool import Pool
    from rtsep.training.recording import Clips

    pool, rng, drawn = Pool({32: 8, 5: 6}, 1), np.random.default_rng(0), defaultdict(list)
    for latency_ms, count in {32: 10, 5: 6}.items():
        for number in range(count):
            labels = torch.tensor([[latency_ms, number, turn] for turn in range(4)])
            pool.add(latency_ms, Clips(labels, labels, labels, labels))
    for _ in range(60):
        batch = pool.draw(rng, 5)
        for (latency_ms, number, turn), (state,) in zip(batch.clips.wanted.tolist(), batch.state.tolist(), strict=True):
            assert latency_ms == batch.latency_ms
            assert state == (turn if turn < 3 else 0)  # the last clip starts afresh
            drawn[latency_ms, number].append(turn)
        pool.keep_state(batch, batch.state + 1)
    assert set(drawn) == {(32, number) for number in range(2, 10)} | {(5, number) for number in range(6)}
    assert all(turns == [n % 4 for n in range(len(turns))] for turns in drawn.values())


def test_a_deepened_network_starts_as_the_same_function():
    torch = pytest.importorskip("torch")
    from rtsep.training.network import MARGIN, deepened, restore

    shallow = restore(shipped_model("learned"))
    features = torch.from_numpy(noise(9, 1, shallow.size.lines + 2 * MARGIN, shallow.describe.in_features)).float()
    before, after = (each(features, torch.zeros(1, each.state_size))[0] for each in (shallow, deepened(shallow, 2)))
    torch.testing.assert_close(after, before)


@pytest.fixture
def speech(tmp_path):
    for index, voice in enumerate(VOICES):
        (tmp_path / f"speech/{index}").mkdir(parents=True)
        soundfile.write(tmp_path / f"speech/{index}/a.wav", soundfile.read(voice)[0], RATE)


@pytest.mark.parametrize(("mono", "options"), [(False, []), (True, ["--mono", "--workers", 1])])
def test_users_train_a_network_and_use_it(cli, speech, monkeypatch, mono, options):
    pytest.importorskip("torch")
    monkeypatch.setattr("rtsep.training.learned.VALIDATION_SCENES", 2)
    heard, reports = scene(40, array=None if mono else SQUARE, snr_db=0), []
    for steps in (1, 40):
        said = cli(
            "train", "learned", *options, "--speech", "speech", "--out", "own.npz", "--steps", steps, "--threads", 1
        )
        reports.append(float(re.search(r"held out (-?[.0-9]+)", said.err)[1]))
    assert reports[1] < reports[0] - 0.01
    own = separated(heard, model="own.npz")
    assert np.linalg.norm(own[:, 0] - heard.target[:, 0]) < np.linalg.norm(heard.rest[:, 0])
    assert not np.array_equal(own, separated(heard))


def test_users_train_an_rvm_and_a_gmm_and_use_them(cli, speech):
    cli("train", "rvm", "--speech", "speech", "--out", "rvm.npz", "--frames", 400)
    cli("train", "gmm", "--speech", "speech", "--out", "gmm.npz")
    heard = scene(0, array=None, snr_db=0, distance_m=0.5)
    own = separated(heard, method="rvm", reconstruct=True, model="rvm.npz", gmm="gmm.npz")
    assert np.linalg.norm(own - heard.target) < 0.7 * np.linalg.norm(heard.rest)
    assert not np.array_equal(own, separated(heard, method="rvm", reconstruct=True, model="rvm.npz"))


def test_a_wrong_or_damaged_model_is_refused(tmp_path):
    kind, arrays, path = "learned", shipped_model("learned"), tmp_path / "model.npz"
    whole = (SHIPPED / "learned.npz").read_bytes()
    assert len(whole) < 1_000_000
    spoilers = {
        "not a usable": lambda: path.write_bytes(whole[:5000]),
        "'head' should be": lambda: save_model(path, kind, arrays | {"head": arrays["head"][1:]}),
        "should be finite": lambda: save_model(path, kind, arrays | {"head": arrays["head"] * np.nan}),
        "has format 9": lambda: np.savez(path, kind=kind, format_version=9),
        "Object arrays": lambda: np.savez(path, kind=np.array([object()])),
        "needs an array": lambda: path.write_bytes(whole),
    }
    for message, spoil in spoilers.items():
        spoil()
        with pytest.raises(rtsep.InputError, match=message):
            rtsep.Processor(rtsep.Config(model=path, array=None if message == "needs an array" else SQUARE), RATE)
