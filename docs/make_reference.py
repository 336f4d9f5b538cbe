"""Write reference.md from the docstrings of the public names: python docs/make_reference.py"""

import inspect
import re
from pathlib import Path
from typing import Any

import rtsep
from rtsep.assembly.snapshot import Snapshot, Talker
from rtsep.files.census import Turn
from rtsep.live.stats import Stats

INTRODUCTION = """# Python reference

These are the public names, as their docstrings describe them. [Python](python.md) shows them in use, and
[Your own methods and stages](plug-ins.md) lists the fields of `MethodFrame` and `Frame`.
"""
RETURNED = (Snapshot, Talker, Stats, Turn)  # public, though nobody needs to import them
WITH_FIELDS = ("Person", *(kind.__name__ for kind in RETURNED))
CALLED = ("Live", "Parameter", "Processor")  # the classes that users make with arguments of their own
MEMBERS = {
    "Config": "load replace to_yaml",
    "Live": "wait set snapshot stats start_recording stop_recording recording recorder",
    "Parameter": "value",
    "Processor": "process aligned set snapshot comparing",
    "Setup": "rate_hz step_s frequency_hz bins mics outputs located positions steering diffuse_coherence",
}


def call(name: str, function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def text(thing: Any) -> str:
    """Without any example."""
    return (inspect.getdoc(thing) or "").partition(">>>")[0].strip()


def fields(kind: Any) -> str:
    found = re.findall(r"^    (\w+): [^#\n]*(?:# (.*))?$", inspect.getsource(kind), re.MULTILINE)
    return "\n".join(f"- `{name}`{f': {comment}' if comment else ''}" for name, comment in found)


def member(kind: Any, name: str) -> str:
    thing = getattr(kind, name)
    return f"**`{name if isinstance(thing, property) else call(name, thing)}`**: {text(thing)}"


def section(name: str, thing: Any) -> str:
    is_called = inspect.isfunction(thing) or name in CALLED
    parts = [f"## {name}", f"`rtsep.{call(name, thing)}`" if is_called else "", text(thing)]
    parts += [fields(thing)] if name in WITH_FIELDS else [member(thing, each) for each in MEMBERS.get(name, "").split()]
    return "\n\n".join(filter(None, parts)) + "\n"


def page() -> str:
    things = {name: getattr(rtsep, name) for name in rtsep.__all__} | {kind.__name__: kind for kind in RETURNED}
    return "\n".join([INTRODUCTION, *(section(name, things[name]) for name in sorted(things, key=str.lower))])


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), encoding="utf-8")
