"""The dashboard, in a real browser."""

import contextlib
import json
import math
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import soundfile
from cards import respeaker
from playwright.sync_api import expect, sync_playwright
from scenes import RATE, SQUARE, noise, scene
from servers import App, need, wait_for

import rtsep
from rtsep.control.dashboard import serving_dashboard
from rtsep.control.playback import Playback
from rtsep.files.audio import read_audio
from rtsep.lab.demo import ARRAY, MIXTURE, VOICES
from rtsep.lab.metrics import sdr_db

HOSTILE_NAME = "<img src=x onerror=alert(1)>.flac"
PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True, "is_mobile": True}
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_page(browser, tmp_path, monkeypatch):
    """Opens an address, or serves a session and opens that. A script error on any page fails the test."""
    monkeypatch.chdir(tmp_path)
    problems = []
    with contextlib.ExitStack() as stack:

        def opened(where, **device):
            address = where if isinstance(where, str) else stack.enter_context(serving_dashboard(where, port=0))
            page = stack.enter_context(
                browser.new_context(**{"viewport": {"width": 1280, "height": 1100}} | device)
            ).new_page()
            page.on("pageerror", lambda error: problems.append(error))
            page.goto(address)
            expect(page.locator("#save")).to_be_enabled()
            return page

        yield opened
    assert problems == []


@pytest.fixture
def playing(tmp_path):
    path = Path(shutil.copy(MIXTURE, tmp_path / HOSTILE_NAME))
    with Playback([path], rtsep.Config(array=ARRAY, azimuth_deg=30)) as playback:
        yield playback


def saved_settings(page):
    with page.expect_download() as saving:
        page.click("#save")
    return rtsep.Config.load(saving.value.path())


def on_radar(page, degrees, radius=0.5):
    box, angle = page.locator("#radar").bounding_box(), math.radians(degrees)
    return box["x"] + box["width"] / 2 * (1 + radius * math.cos(angle)), box["y"] + box["height"] / 2 * (
        1 - radius * math.sin(angle)
    )


def becomes(session, **settings):
    wait_for(lambda: vars(session.processor.config).items() >= settings.items(), what=str(settings))


def test_clicking_the_second_talker_makes_the_output_theirs(playing, open_page):
    page = open_page(playing)
    expect(page.locator("#talkers button")).to_have_count(2)
    expect(page.locator("#source")).to_contain_text(HOSTILE_NAME)
    page.click("#listen")
    page.click("#talkers button[aria-pressed=false]")
    becomes(playing, lock_on=True)
    page.click("#record")
    wait_for(lambda: playing.recorder and playing.recorder.seconds > 3, what="three seconds")
    playing.stop_recording()
    folder = playing.recorder.folder
    out, mixture = read_audio(folder / "output.wav")[0][:, 0], np.tile(read_audio(MIXTURE)[0], (2, 1))
    opening = read_audio(folder / "input.wav")[0][:320]
    start = next(at for at in range(0, len(mixture), 320) if np.array_equal(mixture[at : at + 320], opening))
    first, second = (
        sdr_db(out, np.tile(read_audio(voice)[0][:, 0], 2)[start : start + out.size], RATE) for voice in VOICES
    )
    assert second > first + 12


def test_compare_is_a_state_that_every_tab_shows_and_no_setting(playing, open_page):
    page = open_page(playing)
    page.click("#compare")
    wait_for(lambda: playing.processor.engine.pipeline.controls.floor == 1, what="the raw microphone")
    page.reload()
    other = open_page(page.url)
    for tab in (page, other):
        expect(tab.locator("#compare")).to_have_attribute("aria-pressed", "true")
    assert saved_settings(other).max_attenuation_db == 50
    other.click("#compare")
    wait_for(lambda: playing.processor.engine.pipeline.controls.floor < 0.01, what="the separation")


def test_save_and_record_hold_where_a_walker_has_come_to(open_page):
    soundfile.write("walk.wav", scene(((0, 3, 40, 100), (3, 20, 100)), seconds=20).mixture, RATE)
    with Playback([Path("walk.wav")], rtsep.Config(array=SQUARE, azimuth_deg=40, lock_on=True)) as playback:
        page = open_page(playback)
        wait_for(lambda: playback.processor.snapshot().sector_deg > 92, what="the walk")
        page.click("#record")
        folder = wait_for(lambda: playback.recorder, what="the recording").folder
        for config in (saved_settings(page), rtsep.Config.load(folder / "config.yaml")):
            assert config.azimuth_deg == pytest.approx(100, abs=10)


def test_recording_tells_where_it_went_or_why_it_failed_and_moves_nothing(playing, open_page, monkeypatch):
    page = open_page(playing)
    places, folders = [page.locator(name).bounding_box() for name in ("#record", "#save", "#method")], set()
    monkeypatch.setattr("time.strftime", lambda _: "take")
    for _ in range(2):
        page.click("#record")
        expect(page.locator("#record")).to_have_text("Stop")
        assert [page.locator(name).bounding_box() for name in ("#record", "#save", "#method")] == places
        page.click("#record")
        expect(page.locator("#recording")).to_contain_text(f"s in {playing.recorder.folder.resolve()}")
        folders.add(playing.recorder.folder.name)
    assert folders == {"take", "take-2"}
    monkeypatch.setattr(soundfile.SoundFile, "write", lambda *_: Path("/nowhere/at/all").touch())
    page.click("#record")
    expect(page.locator("#recording")).to_contain_text("is the disk full")
    expect(page.locator("#record")).to_have_text("Record")


def test_a_drag_follows_the_pointer_up_to_a_talker(playing, open_page):
    page = open_page(playing)
    expect(page.locator("#talkers button")).to_have_count(2)
    page.mouse.move(*on_radar(page, 90))
    page.mouse.down()
    for degrees in (120, 143, 150):
        page.mouse.move(*on_radar(page, degrees))
        becomes(playing, azimuth_deg=degrees, lock_on=False)


def test_keys_and_modes_do_the_same_wherever_the_focus_is(playing, open_page):
    playing.processor.engine.pipeline.spatial.tracker.now.confirmed = 2  # so that numbers are not places in the row
    playing.processor.engine.pipeline.spatial.tracker.life_s[:] = 0
    page = open_page(playing)
    expect(page.locator("#talkers")).to_contain_text("Talker 3")
    page.locator("#method").press("3")
    becomes(playing, lock_on=True)
    third = next(talker for talker in playing.processor.snapshot().talkers if talker.number == 3)
    assert playing.processor.config.azimuth_deg == pytest.approx(third.azimuth_deg, abs=10)
    page.locator("#method").press("B")
    wait_for(lambda: playing.processor.comparing, what="the key")
    page.locator("#volume_db").press("F")
    becomes(playing, follow=True, azimuth_deg=None, method="learned")
    expect(page.locator("#follow")).to_be_checked()
    page.click("#everyone")
    becomes(playing, follow=False)
    expect(page.locator("#width_deg")).to_be_hidden()
    page.click("#ignore")
    page.mouse.click(*on_radar(page, 270))
    becomes(playing, ignore_deg=(270,), azimuth_deg=None)
    page.click("#ignored button")
    becomes(playing, ignore_deg=())
    page.click("#sector")
    expect(page.locator("#width_deg")).to_be_visible()
    page.locator("#radar").press("ArrowUp")
    becomes(playing, width_deg=17)


def test_only_what_applies_is_shown(playing, open_page):
    page = open_page(playing)
    expect(page.locator("#radar")).to_be_visible()
    page.select_option("#method", "rvm")
    expect(page.locator("#room")).to_be_hidden(timeout=120_000)
    expect(page.locator("#summary")).to_contain_text("from one microphone")
    with Playback([VOICES[0]], rtsep.Config()) as alone:
        page = open_page(alone)
        page.click("summary")
        for name in ("#room", "#yaw_deg", "#smoothing", "#awareness_db", "#fitting", "#echo"):
            expect(page.locator(name)).to_be_hidden()
        assert "soft" not in page.locator("#method option").all_inner_texts()


def test_a_fitting_is_shown_as_it_is_worn_with_its_gain(open_page):
    soundfile.write("ears.wav", scene(338, array="in-ear").mixture, RATE)
    config = rtsep.Config(array="in-ear", azimuth_deg=-22, binaural=True, audiogram="N1,N4")
    with Playback([Path("ears.wav")], config) as playback:
        page = open_page(playback)
        expect(page.locator("#talkers button").first).to_contain_text(" at 3")
        wait_for(lambda: playback.processor.snapshot().time_s > 1, what="the fade in")
        left, right = (list(map(int, page.locator(f"#gains tr:nth-child({n}) td").all_inner_texts())) for n in (2, 3))
        assert np.mean(right) > np.mean(left) + 10
        page.mouse.click(*on_radar(page, 180))  # the left of the page
        becomes(playback, azimuth_deg=90)


def test_on_a_phone_a_swipe_scrolls_a_tap_steers_and_notices_are_seen(playing, open_page):
    page = open_page(playing, **PHONE)
    expect(page.locator("#touch-hint")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.touchscreen.tap(*on_radar(page, 270))
    becomes(playing, azimuth_deg=270)
    (x, y), touches = on_radar(page, 0), page.context.new_cdp_session(page)
    for kind, points in [("Start", [y]), *(("Move", [y - 15 * step]) for step in range(1, 14)), ("End", [])]:
        touches.send(
            "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": at} for at in points]}
        )
    wait_for(lambda: page.evaluate("scrollY") > 100, what="the scroll")
    page.keyboard.press("9")
    expect(page.locator("#notice")).to_be_in_viewport()
    assert playing.processor.config.azimuth_deg == 270
    page.evaluate("{ const end = Date.now() + 3000; while (Date.now() < end); }")  # as when the phone is busy or asleep
    assert page.locator("#alert").text_content() == ""


def test_the_page_says_when_rtsep_is_gone_and_listens_at_the_next_ones_rate(playing, open_page):
    with serving_dashboard(playing, port=0) as address:
        page = open_page(address)
        page.evaluate(
            "{ const Real = AudioContext; AudioContext = function (terms) { window.terms = terms; return new Real(terms); }; }"
        )
        page.click("#listen")
    expect(page.locator("#alert")).to_contain_text("Disconnected")
    expect(page.locator("#method")).to_be_disabled()
    soundfile.write("other.wav", noise(48_000), 48_000)
    with Playback([Path("other.wav")], rtsep.Config()) as other, serving_dashboard(other, port=urlsplit(address).port):
        expect(page.locator("#source")).to_have_text("other.wav")
        expect(page.locator("#method")).to_be_enabled()
        assert (page.evaluate("terms.sampleRate"), page.locator("#alert").text_content()) == (48_000, "")


def test_the_page_says_when_the_device_is_gone(cards, open_page):
    cards.append(respeaker())
    with rtsep.Live() as live:
        page = open_page(live)
        expect(page.locator("#echo")).to_have_text("none heard")
        cards.pop().running = False
        expect(page.locator("#alert")).to_contain_text("is disconnected")
        expect(page.locator("#record")).to_be_disabled()
        cards.append(respeaker())
        expect(page.locator("#record")).to_be_enabled()


def test_a_recording_is_replayed_with_its_steering_each_time_round(open_page, tmp_path):
    Path("take").mkdir()
    soundfile.write("take/input.wav", scene(40, 160).mixture[: 2 * RATE], RATE)
    Path("take/config.yaml").write_text(f"array: {SQUARE}\nazimuth_deg: 40\nfollow: no")
    Path("take/changes.jsonl").write_text(json.dumps({"sample": RATE, "set": {"azimuth_deg": 160}}) + "\n")
    with App(tmp_path, "process", "take", "--ui", "--ui-port", 0) as app:
        app.says("Playing")
        page = open_page(app.log.read_text().partition("Dashboard: ")[2].split()[0])
        for degrees in (160, 40, 160):
            wait_for(
                lambda at=str(degrees): page.locator("#radar").get_attribute("aria-valuenow") == at, what="the steering"
            )
