import gc
import json
import threading
import types
import weakref
from pathlib import Path

import numpy as np
import pytest
import soundfile
from cards import card, respeaker
from scenes import RATE, SQUARE, level_db, noise, scene
from servers import wait_for

import rtsep
from rtsep.files.sources import open_source
from rtsep.live import callback, live, live_recorder, portaudio
from rtsep.live.tap import offer


def test_listen_recognises_an_array_and_bridges_it_to_headphones(cli, cards):
    cards += [card("Built-in", 2, audio=noise(100, 2)), respeaker()]
    assert "as respeaker-usb-v2" in cli("listen", "--seconds", 1.2, "--stats", "s.json").err
    stats = json.loads(Path("s.json").read_text())
    assert (stats["rate_hz"], stats["output_rate_hz"], stats["delay_ms_by_cause"]["resampler"]) == (16_000, 48_000, 1)
    assert level_db(np.concatenate(cards[0].played)) > -45
    assert json.loads(cli("devices", "--json").out)["devices"][2]["presets"] == ["respeaker-usb-v2"]


def test_a_name_that_fits_two_presets_is_a_question(cli, cards):
    cards.append(card("seeed-8mic-voicecard", 8))
    assert "respeaker-4mic-linear or respeaker-6mic" in cli("listen", status=1).err


def test_terms_are_negotiated_and_a_long_period_is_reported(cards):
    cards.append(card("Interface", 8, 2, rates=(48_000,), period=512, audio=noise(9000, 8), only_all_channels=True))
    with rtsep.Live(rtsep.Config(array=SQUARE), "interf", "interf") as running:
        running.wait(0.2)
    assert (running.processor.channels, running.stats.rate_hz) == (8, 48_000)
    assert running.stats.delay_ms == pytest.approx((512 + 383) / 48)


def test_a_device_that_stops_is_found_again_under_a_new_index(cards, caplog):
    cards.append(respeaker())
    with rtsep.Live(rtsep.Config(array="respeaker-usb-v2")) as running:
        cards.pop().running = False
        wait_for(lambda: not running.connected, what="the watchdog")
        cards += [card("Webcam", 1), respeaker("ReSpeaker 4 Mic Array (UAC1.0): USB Audio (hw:3,0)")]
        wait_for(lambda: running.stats.reconnections, what="the reconnection")
    assert "has stopped" in caplog.text
    assert "hw:3" in running.stats.input


@pytest.mark.parametrize(
    ("device", "array", "message"),
    [
        (
            card("XVF3800", 6, audio=np.pad(noise(9000, 2), ((0, 0), (0, 4)))),
            "respeaker-xvf3800",
            "all silent.*firmware",
        ),
        (card("XVF3800", 2, audio=noise(9000, 2)), "respeaker-xvf3800", "2 input channels.*firmware"),
        (card("Stereo", 2, audio=noise(9000, 1).repeat(2, 1)), "in-ear", "identical"),
    ],
)
def test_listen_stops_if_there_is_no_usable_array(cards, device, array, message):
    cards.append(device)
    with pytest.raises(rtsep.DeviceError, match=message), rtsep.Live(rtsep.Config(array=array)) as running:
        running.wait(20)


def test_work_that_cannot_fit_a_period_moves_to_a_worker(cards, caplog, monkeypatch):
    monkeypatch.setattr(live, "STRAINED_SHARE", -1)
    cards.append(card("Card", 4, 2, audio=scene(40, 160).mixture))
    with rtsep.Live(rtsep.Config(array=SQUARE), "Card", "Card") as running:
        wait_for(lambda: running.stats.worker_thread, what="the worker")
    assert f"adds {running.stats.delay_ms_by_cause['buffer']:.1f} ms" in caplog.text


def test_a_plain_stage_runs_off_the_audio_thread(cards):
    class Spy:
        threads = set()

        def process(self, frame):
            self.threads.add(threading.get_native_id())

    cards.append(card("Card", 4, 2, audio=scene(40, 160).mixture))
    with rtsep.Live(rtsep.Config(array=SQUARE), "Card", "Card", stages=[Spy()]) as running:
        wait_for(lambda: Spy.threads, what="the stage")
        assert Spy.threads.isdisjoint(stream.thread.native_id for stream in portaudio._open_streams)
    assert running.stats.worker_thread


def test_a_replay_makes_the_same_live_changes(cli, cards):
    cards.append(card("Card", 4, 2, audio=scene(40, 160).mixture))
    with rtsep.Live(
        rtsep.Config(array=SQUARE, azimuth_deg=40, rotate_deg=10), "Card", "Card", record="take", worker=False
    ) as running:
        for changes in ({"azimuth_deg": 160}, {"method": "soft", "volume_db": -6}, {"azimuth_deg": None}, {}):
            running.wait(0.2)
            running.set(**changes)
    cli("process", "take", "again.wav")
    saved = soundfile.read("take/output.wav")[0]
    assert len(Path("take/changes.jsonl").read_text().splitlines()) == 3
    np.testing.assert_array_equal(soundfile.read("again.wav")[0][: len(saved)], saved)
    assert "never replaces" in cli("listen", "--record", "take", status=1).err


def test_a_full_disk_ends_the_recording_but_not_the_listening(cards, tmp_path, caplog):
    resource = pytest.importorskip("resource")
    cards.append(card("Card", 4, 2, audio=scene(40, 160).mixture))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with rtsep.Live(rtsep.Config(array=SQUARE), "Card", "Card", record=tmp_path / "take") as running:
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, before[1]))
        try:
            wait_for(lambda: running.recording is None, what="the disk to fill")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        running.wait(0.1)
        assert running.connected
    assert "is the disk full" in caplog.text
    with open_source([tmp_path / "take/input.wav"]) as source:
        assert sum(map(len, source.blocks(4096))) > 11_000


def test_listen_fails_if_its_recording_did(cli, cards, monkeypatch):
    def fill_up(*_):
        raise OSError

    monkeypatch.setattr(soundfile.SoundFile, "write", fill_up)
    cards.append(respeaker())
    assert "is the disk full" in cli("listen", "--record", "take", "--seconds", 0.3, status=1).err.splitlines()[-1]


def test_a_recorder_that_stalls_logs_each_change_at_its_sample(cli, monkeypatch, caplog):
    monkeypatch.setattr(live_recorder, "TAP_S", 4.0)
    processor, mixture = rtsep.Processor(rtsep.Config(array=SQUARE), RATE), scene(40, 160).mixture
    recorder = live_recorder.LiveRecorder(processor)
    for start in range(0, len(mixture), 1280):
        if start == 2560:
            recorder.start(Path("take"))
        if start in (6400, 89_600):
            processor.set(volume_db=-start / 6400)
        if start == 83_200:
            recorder.drain()
        offer(recorder.tap, block := mixture[start : start + 1280], processor.process(block))
    recorder.stop()
    changes = map(json.loads, Path("take/changes.jsonl").read_text().splitlines())
    assert [change["sample"] for change in changes] == [6400 - 2560, 89_600 - 2560]
    np.testing.assert_array_equal(soundfile.read("take/input.wav")[0][83_200 - 2560 :], mixture[83_200:])
    assert "1.04 s of silence" in caplog.text


def test_check_listens_live(cli, cards):
    cards.append(respeaker())
    cards[1].audio[:, 3] = 0
    assert "Channel 3 is dead" in cli("check", "--seconds", 1, status=1).out


@pytest.mark.parametrize(("settings", "guards", "cancels"), [({}, True, False), ({"audiogram": "N2"}, True, True)])
def test_live_audio_is_guarded_against_feedback_by_default(cards, settings, guards, cancels):
    cards.append(card("Card", 4, 2, audio=scene(40, 160).mixture))
    with rtsep.Live(rtsep.Config(array=SQUARE, **settings), "Card", "Card") as running:
        aid = running.processor.plug_ins.aid
    assert (aid.guards, aid.cancels) == (guards, cancels)


def test_the_ceiling_holds_after_resampling(cards):
    """A tone at a quarter of the rate, sampled 45 degrees off its peaks, is 3 dB higher between its samples."""
    cards.append(card("Mic", 1, audio=np.float32([[1], [1], [-1], [-1]])))
    with rtsep.Live(rtsep.Config(method="bypass", ceiling_db=-6, feedback="off"), "Mic", "Headphones"):
        wait_for(lambda: len(cards[0].played) > 40, what="sound")
    assert 0.45 < np.abs(np.concatenate(cards[0].played)).max() <= 10 ** (-6 / 20)


def test_a_fitting_fades_in_again_after_a_reconnection(cards):
    steady = noise(16_000, 1, scale=1e-3)
    cards.append(first := card("Card", 1, 2, audio=steady))
    with rtsep.Live(rtsep.Config(method="bypass", audiogram="N3"), "Card", "Card", worker=False):
        wait_for(lambda: len(first.played) > 60, what="the first fade")
        cards[1] = second = card("Card", 1, 2, audio=steady)
        first.running = False
        wait_for(lambda: len(second.played) > 60, what="the reconnection")
    assert level_db(np.concatenate(second.played[2:6])) < level_db(np.concatenate(second.played[50:60])) - 20


def test_choosing_a_plain_method_moves_the_work_off_the_audio_thread_first(cli, cards):
    class Spy:
        threads = set()

        def __init__(self, setup):
            self.level = rtsep.Parameter(1, 0, 1)

        def estimate(self, frame):
            self.threads.add(threading.current_thread().name)
            frame.gain[:] = self.level.value

    cards.append(card("Card", 4, 2, audio=scene(40, 160).mixture))
    with rtsep.Live(rtsep.Config(array=SQUARE), "Card", "Card", worker=False) as running:
        running.set(method=Spy, level=0.5)
        wait_for(lambda: Spy.threads, what="the method")
    assert "audio" not in Spy.threads


def test_a_recording_holds_parameters_and_runs_no_code_unasked(cli, cards, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "docs/examples")
    cards.append(card("Card", 4, 2, audio=scene(40, 160).mixture))
    config = rtsep.Config(array=SQUARE, azimuth_deg=40, method="wiener:make_wiener")
    with rtsep.Live(config, "Card", "Card", record="take", worker=False) as running:
        for changes in ({"floor_db": -3}, {"method": "soft"}, {"method": "wiener:make_wiener"}, {}):
            running.wait(0.2)
            running.set(**changes)
    assert '"floor_db": -3' in Path("take/changes.jsonl").read_text()
    assert "may not run code" in cli("process", "take", "again.wav", status=1).err
    cli("process", "take", "again.wav", "--method", "wiener:make_wiener")
    saved = soundfile.read("take/output.wav")[0]
    np.testing.assert_array_equal(soundfile.read("again.wav")[0][: len(saved)], saved)
    cli("process", "take", "other.wav", "--method", "dsb")


class Stalling:
    def __init__(self):
        self.go, self.waiting = threading.Event(), threading.Event()
        self.go.set()

    def process(self, frame):
        if not self.go.is_set():
            self.waiting.set()
            self.go.wait()


def test_sound_returns_after_a_worker_stalls_for_longer_than_its_ring(cards, monkeypatch):
    monkeypatch.setattr(callback, "RING_S", 0.3)
    cards.append(device := card("Card", 1, 2, audio=noise(RATE, 1)))
    with rtsep.Live(rtsep.Config(method="bypass"), "Card", "Card", stages=[stage := Stalling()]) as running:
        stage.go.clear()
        wait_for(lambda: running.stats.dropouts_by_cause["backlogs_dropped"] > 20, what="the ring to fill")
        stage.go.set()
        wait_for(lambda: level_db(np.concatenate(device.played[-5:])) > -25, what="sound")


def test_a_stalled_worker_keeps_its_memory_after_the_stream_has_gone(cards):
    cards.append(card("Card", 1, 2, audio=noise(RATE, 1)))
    with rtsep.Live(rtsep.Config(method="bypass"), "Card", "Card", stages=[stage := Stalling()]) as running:
        stage.go.clear()
        stage.waiting.wait(30)
        engine = weakref.ref(running.processor.engine)
    del running
    gc.collect()
    assert engine() is not None
    stage.go.set()
    wait_for(lambda: gc.collect() + 1 and engine() is None, what="the worker to end")


def test_a_budget_allows_for_the_worker_of_a_plain_stage_or_is_refused(cards):
    cards.append(card("Card", 1, 2, period=32, audio=noise(RATE, 1)))
    with rtsep.Live(None, "Card", "Card", budget_ms=14, stages=[Stalling()]) as running:
        assert 13.5 < running.stats.delay_ms <= 14
    with (
        pytest.raises(rtsep.DeviceError, match=r"buffer 6\.0"),
        rtsep.Live(None, "Card", "Card", budget_ms=8, stages=[Stalling()]),
    ):
        pass


@pytest.mark.parametrize(
    ("driver", "measured", "device_ms"),
    [
        ({"times": (10.004, 10, 10.003)}, None, 7),  # WASAPI's input time lies ahead
        ({"times": (0, 10, 10.003), "latency": (0.005, 0.006)}, None, 11),  # MME has none
        ({"times": (9.999, 10, 10.001)}, 12.5, 12.5),
    ],
)
def test_a_budget_counts_on_the_best_word_of_the_devices_delay(cards, driver, measured, device_ms):
    cards.append(card("Card", 1, 2, period=32, audio=noise(RATE, 1), **driver))
    with rtsep.Live(None, "Card", "Card", budget_ms=20, round_trip_ms=measured) as running:
        assert running.stats.delay_ms_by_cause["device"] == pytest.approx(device_ms, abs=0.01)
        assert 19.5 < running.stats.delay_ms <= 20


def test_a_delay_that_grows_is_brought_back_within_the_budget(cards, caplog):
    cards.append(device := card("Card", 1, 2, period=32, audio=noise(RATE, 1), times=(9.999, 10, 10.001)))
    with rtsep.Live(None, "Card", "Card", budget_ms=20, worker=False) as running:
        device.times = (9.995, 10, 10.005)
        wait_for(lambda: "has grown" in caplog.text and running.stats.delay_ms <= 20, what="a shorter window")


def test_the_quickest_host_api_is_chosen_before_a_name_is_ambiguous(cards):
    cards[:] = [card(name, outputs=2, api=1) for name in ("Headphones (USB)", "Headphones (Bluetooth)")]
    cards.append(card("Headphones (USB)", outputs=2, api=2))
    assert [portaudio.find(choice, "output").index for choice in (None, "Headphones", "(USB), MME")] == [2, 2, 0]


@pytest.mark.parametrize(
    ("name", "preset"),
    [
        ("seeed2micvoicec: - (hw:2,0)", "respeaker-2mic-hat"),
        ("nanoSHARC micArray16 UAC2.0: USB Audio", "minidsp-uma16"),
    ],
)
def test_other_names_of_known_arrays(cli, cards, name, preset):
    cards.append(card(name, 16))
    assert json.loads(cli("devices", "--json").out)["devices"][1]["presets"] == [preset]


def test_check_needs_no_output_and_knows_why_a_mac_is_silent(cli, cards, monkeypatch):
    cards[:] = [card("Microphone", 2, audio=np.zeros((RATE, 2), np.float32))]
    monkeypatch.setattr(portaudio, "sys", types.SimpleNamespace(platform="darwin"))
    assert "Privacy & Security" in cli("check", "--seconds", 1, status=1).err
