"""Run each page's commands and Python in order. A block whose first line is `# name.ext` is saved as that file."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import soundfile
from cards import card, respeaker
from scenes import RATE, scene

from rtsep.arrays.array_files import presets
from rtsep.cli import display, rtsep
from rtsep.control.playback import Playback

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These need hours, a loopback cable, a sound server or another program, and have tests of their own.
ONLY_PARSED = re.compile(r"rtsep (train|latency)|--virtual-mic|\|")


def parse(arguments):
    command = rtsep
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    assert command.make_context("rtsep", arguments).params


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```sh\nrtsep" in page.read_text()], ids=lambda page: page.name
)
def test_the_examples_run(page, cli, cards, monkeypatch):
    cards += [respeaker(), card("Interface", 4, 2, period=32, audio=scene(0, 90, array="bte-2x2").mixture / 10)]
    monkeypatch.setattr(display, "show", lambda live, seconds: live.wait(0.2))
    monkeypatch.setattr(Playback, "wait", lambda self: None)
    monkeypatch.setattr("sys.path", sys.path.copy())
    for side, azimuth in (("front", 0), ("left", 90)):
        soundfile.write(f"{side}.wav", scene(azimuth, array="respeaker-usb-v2", seconds=2).mixture, RATE)

    def speak(prompt, *_, **__):
        cards[1].audio[: 4 * RATE, 1:5] = scene(
            0 if "front" in prompt else 90, array="respeaker-usb-v2", seconds=4
        ).mixture

    monkeypatch.setattr("click.prompt", speak)
    cli("demo")
    names = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if saved := re.match(r"# (\w+\.\w+)\n", block):
            Path(saved[1]).write_text(block)
        elif language == "python":
            exec(block, names)
        for line in block.splitlines() if language == "sh" else ():
            for command in re.findall(r"(?:^|[|&] )rtsep ([^|#]*)", line):
                parse(shlex.split(command)) if ONLY_PARSED.search(line) else cli(*shlex.split(command))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not heading or f"# {heading.replace('-', ' ')}\n" in path.read_text().lower(), heading


def test_the_reference_is_that_of_the_docstrings():
    made = runpy.run_path(str(ROOT / "docs/make_reference.py"))["page"]()
    assert made == (ROOT / "docs/reference.md").read_text(), "run python docs/make_reference.py"


def test_every_preset_is_listed():
    assert [name for name in presets() if f"`{name}`" not in (ROOT / "docs/arrays.md").read_text()] == []
