import collections
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rtsep.cli import options
from rtsep.cli.terminal import print_json, print_table, progress
from rtsep.config import SETTINGS, Config
from rtsep.parsing.storage import check_writable, note_input, replacing

if TYPE_CHECKING:
    from rtsep.lab.scene import Scene

ARRAY_METHODS, MONO_METHODS = "dsb,binary,soft,smoothed,learned", "pitch,rvm,learned"


def _variants(config: Config, methods: str, varied: Sequence[str]) -> dict[str, Config]:
    axes = [[("method", method) for method in methods.split(",")]]
    for item in varied:
        name, equals, choices = item.partition("=")
        if not equals:
            raise click.BadParameter(f"{item!r} should look like latency_ms=5,32.", param_hint="--vary")
        axes.append([(name.replace("-", "_"), choice) for choice in choices.split(",")])
    variants = {}
    for chosen in itertools.product(*axes):
        label = " ".join(value if name == "method" else f"{name}={value}" for name, value in chosen)
        settings = {name: value for name, value in chosen if name in SETTINGS}
        parameters = (config.parameters or {}) | {name: value for name, value in chosen if name not in SETTINGS}
        variants[label] = config.replace(**settings | {"parameters": parameters})
    return variants


def _scenes(paths: Sequence[Path], target: Path | None, rest: Sequence[Path], config: Config) -> Iterator[Scene]:
    from rtsep.lab.recipe import read_recipe
    from rtsep.lab.scene import load_scene, recorded_scene, redescribed
    from rtsep.lab.simulate import simulate

    if target:
        yield recorded_scene(target.stem, target, rest, config)
    for path in paths:
        yield redescribed(load_scene(path) if path.is_dir() else simulate(read_recipe(path)), config)


@click.command("evaluate")
@click.argument("paths", metavar="[SCENE]...", nargs=-1, type=options.PATH)
@click.option("--target", type=options.PATH, help="Your own recording of the target alone.")
@click.option("--rest", type=options.PATH, multiple=True, help="And of the other talkers and the noise. Repeatable.")
@click.option(
    "--method",
    "--methods",
    "methods",
    multiple=True,
    metavar="NAMES",
    help="Or MODULE:FUNCTION, with commas between. By default, all that suit.",
)
@click.option(
    "--vary", multiple=True, metavar="SETTING=A,B", help="Compare values of any setting or parameter. Repeatable."
)
@click.option(
    "--report", "--html", "report", type=options.PATH, help="Write an HTML report, with spectrograms and players."
)
@click.option(
    "--dome",
    type=click.Choice(["closed", "vented", "open"]),
    default="closed",
    help="Measure at the eardrum, behind an earpiece that lets the room in.",
)
@options.stages
@options.as_json
@options.settings([name for name in SETTINGS if name != "method"])
def command(
    paths: tuple[Path, ...],
    target: Path | None,
    rest: tuple[Path, ...],
    methods: tuple[str, ...],
    vary: tuple[str, ...],
    report: Path | None,
    dome: str,
    stages: tuple[str, ...],
    as_json: bool,
    config: Config,
) -> None:
    """Measure methods and settings side by side. A SCENE is a YAML file, or a folder from `rtsep simulate`."""
    from rtsep.lab import report as html
    from rtsep.lab.evaluate import evaluate, mean, tabulate

    if bool(target) != bool(rest) or not (paths or target):
        raise click.UsageError("Give a SCENE, or both --target and --rest.")
    if report:
        note_input(*filter(None, [*paths, target, *rest]))
        check_writable(report)
    by_scene, by_label, sections = [], collections.defaultdict(list), list[str]()
    with progress("Evaluating", len(paths) + bool(target)) as advance:
        for done, scene in enumerate(_scenes(paths, target, rest, config), 1):
            chosen = ",".join(methods) or (ARRAY_METHODS if scene.array.mics > 1 else MONO_METHODS)
            trials, figures = {}, {}
            for label, trial, row in evaluate(scene, _variants(config, chosen, vary), stages, dome):
                trials[label], figures[label] = trial, row
                by_label[label].append(row)
            by_scene.append({"scene": scene.name, "results": figures})
            if report and len(sections) < html.MOST_SCENES:
                sections.append(html.scene_section(scene, trials, figures))
            advance(done)
    means = {label: mean(rows) for label, rows in by_label.items()}
    if report:
        with replacing(report) as partial:
            partial.write_text(html.page(means, len(by_scene), sections), encoding="utf-8")
    if as_json:
        print_json({"mean": means, "scenes": by_scene})
    else:
        print_table(*tabulate(means))
