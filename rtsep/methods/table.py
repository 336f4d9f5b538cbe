"""The methods that can be named: rtsep's own, and those that installed packages offer."""

import functools
from typing import Any, NamedTuple

ENTRY_POINTS = "rtsep.methods"


class Method(NamedTuple):
    factory: str  # module:function, imported only when the method is used
    summary: str
    needs_positions: bool = False
    ignores_direction: bool = False  # it cannot choose between talkers
    model: str | None = None  # the kind of model that it reads
    raw_input: bool = False  # no offset is removed, and no microphone stands in for a faulty one
    dereverberates: bool = False  # with several microphones, late reverberation is taken out first
    cleans_treble: bool = False  # steady sound is also removed above the estimated bins


BUILT_IN = {
    "bypass": Method(
        "rtsep.methods.bypass:make_bypass",
        "The raw microphone, delayed like the rest",
        ignores_direction=True,
        raw_input=True,
    ),
    "dsb": Method("rtsep.methods.madhu.masks:make_dsb", "A delay-and-sum beam: natural, but it removes little", True),
    "binary": Method(
        "rtsep.methods.madhu.masks:make_binary", "Madhu's hard mask: keeps or drops each cell by its direction", True
    ),
    "soft": Method("rtsep.methods.madhu.masks:make_soft", "Madhu's soft mask: weighs each cell by its direction", True),
    "smoothed": Method(
        "rtsep.methods.madhu.masks:make_smoothed", "Madhu's soft mask, smoothed over time to warble less", True
    ),
    "learned": Method(
        "rtsep.methods.learned.method:make_learned",
        "A network, and with several microphones an adaptive beam: the clearest",
        model="learned",
        dereverberates=True,
        cleans_treble=True,
    ),
    "rvm": Method(
        "rtsep.methods.weiss_ellis.rvm:make_rvm",
        "Weiss and Ellis's soft mask: removes noise, from one microphone",
        ignores_direction=True,
        model="rvm",
    ),
    "rvm-hard": Method(
        "rtsep.methods.weiss_ellis.rvm:make_rvm_hard",
        "Weiss and Ellis's hard mask: removes noise, from one microphone",
        ignores_direction=True,
        model="rvm",
    ),
    "pitch": Method(
        "rtsep.methods.weiss_ellis.pitch:make_pitch",
        "Keeps the bands that share a voice's pitch, from one microphone",
        ignores_direction=True,
    ),
}


def installed() -> dict[str, Method]:
    """Finding them runs none of their code. None can take a built-in method's name."""
    from importlib import metadata  # slow to import

    return {
        point.name.lower(): Method(
            f"{point.module}:{point.attr}", f"From {point.dist.name if point.dist else point.module}"
        )
        for point in metadata.entry_points(group=ENTRY_POINTS)
        if point.name.lower() not in BUILT_IN
    }


def named_methods() -> dict[str, Method]:
    return BUILT_IN | installed()


def is_code(method: object) -> bool:
    """Whether a method is given as module:factory or as a Python object, which only its user may do."""
    return not isinstance(method, str) or ":" in method


def name_of(plug_in: object) -> str:
    """What a method or a stage is called in messages, tables and recordings."""
    if isinstance(plug_in, str):
        return plug_in
    maker: Any = getattr(plug_in, "func", plug_in)  # of a functools.partial
    maker = maker if hasattr(maker, "__qualname__") else type(maker)
    return f"{maker.__module__}:{maker.__name__}"


@functools.cache
def _installed_row(name: str) -> Method:
    """Looking through the installed packages is slow, and the dashboard asks many times a second."""
    return installed()[name]


def row_for(method: object) -> Method:
    name = name_of(method)
    return Method(name, "Your own method") if is_code(method) else BUILT_IN.get(name) or _installed_row(name)
