from collections.abc import Callable
from pathlib import Path

import click

from rtsep.cli import options
from rtsep.cli.terminal import progress
from rtsep.errors import InputError
from rtsep.parsing.storage import check_writable, note_input
from rtsep.runtime.extras import require

FINE_TUNING_STEPS = 4_000


def _shared_options(noise: bool) -> Callable[[options.Command], options.Command]:
    def decorate(command: options.Command) -> options.Command:
        command = click.option("--seed", type=click.IntRange(0), default=0, show_default=True)(command)
        command = click.option("--out", type=options.PATH, required=True, help="The .npz file to write.")(command)
        if noise:
            command = click.option("--noise", type=options.PATH, multiple=True, help="A folder of noise. Repeatable.")(
                command
            )
        help = "A folder of clean speech, with a subfolder for each speaker. Repeatable."
        return click.option("--speech", type=options.PATH, multiple=True, required=True, help=help)(command)

    return decorate


@click.group("train")
def command() -> None:
    """Make a model from folders of speech and noise, for --model."""


@command.command()
@_shared_options(noise=True)
@click.option("--mono", is_flag=True, help="Train the model for one microphone.")
@click.option("--everyone", is_flag=True, help="Train the model that keeps everyone, for use with no azimuth.")
@click.option("--worn", is_flag=True, help="Train the model for microphones at both ears.")
@click.option("--song", type=options.PATH, multiple=True, help="Like --speech, for song and crying. Repeatable.")
@click.option("--rooms", type=options.PATH, help="A folder of measured impulse responses, to train on too.")
@click.option("--head", type=options.PATH, multiple=True, help="A SOFA file of two ears, to train on too. Repeatable.")
@click.option("--array", metavar="NAME|FILE", help="Fine-tune to this array alone.")
@click.option("--start-from", type=options.PATH, help="Fine-tune this model. With --array, the shipped one by default.")
@click.option(
    "--steps",
    type=click.IntRange(1),
    help=f"By default as many as the shipped model had, or {FINE_TUNING_STEPS} to fine-tune.",
)
@click.option("--learning-rate", type=click.FloatRange(1e-6, 0.1), help="At its peak. By default, lower to fine-tune.")
@click.option("--threads", type=click.IntRange(1), help="By default, PyTorch's choice.")
@click.option("--workers", type=click.IntRange(0), default=0, help="Record the scenes in this many more processes.")
def learned(
    speech: tuple[Path, ...],
    noise: tuple[Path, ...],
    out: Path,
    seed: int,
    mono: bool,
    everyone: bool,
    worn: bool,
    song: tuple[Path, ...],
    rooms: Path | None,
    head: tuple[Path, ...],
    array: str | None,
    start_from: Path | None,
    steps: int | None,
    learning_rate: float | None,
    threads: int | None,
    workers: int,
) -> None:
    """The network of the default method. Run the same command again to carry on from its checkpoint."""
    torch = require("torch", "train")
    from rtsep.arrays.array_files import load_array
    from rtsep.arrays.heads import Measured
    from rtsep.files.audio import audio_files
    from rtsep.methods.models import shipped_model, shipped_name
    from rtsep.training.learned import Job, starting_weights, train
    from rtsep.training.recipes import RECIPES
    from rtsep.training.scenes import World
    from rtsep.training.sounds import Sounds, find_speakers, split_speakers

    note_input(*filter(None, [start_from]))
    check_writable(out)
    torch.set_num_threads(threads or torch.get_num_threads())
    own, heads = load_array(array) if array else None, [load_array(path) for path in head]
    if worn and (mono or everyone):
        raise InputError("--worn is for a chosen talker, so it goes with neither --mono nor --everyone.")
    if mono and everyone:
        raise InputError("Give --mono or --everyone, not both: one microphone always keeps everyone.")
    if own and (mono or own.mics < 2):
        raise InputError("--array needs two microphones or more. For one, give --mono alone.")
    if any(each.mics != 2 or not isinstance(each.head, Measured) for each in heads):
        raise InputError("--head takes SOFA files with two receivers. For any other array, use --array.")
    name = "learned-mono" if mono else "learned-everyone" if everyone else "learned-worn" if worn else "learned"
    name = shipped_name(name, own) if own else name
    recipe = RECIPES[name]
    weights = starting_weights(start_from, recipe.kind) if start_from else shipped_model(name) if own else None
    noises = [audio_files(folder) for folder in noise]
    responses = audio_files(rooms) if rooms else []
    speakers, held_out = split_speakers(speech)
    training = World(Sounds(speakers, noises, find_speakers(song)), heads, responses, own)
    validation = training._replace(sounds=Sounds(held_out, noises))
    steps = steps or (FINE_TUNING_STEPS if weights else recipe.steps)
    job = Job(
        recipe=recipe,
        training=training,
        validation=validation,
        out=out,
        steps=steps,
        seed=seed,
        start_from=weights,
        learning_rate=learning_rate,
        workers=workers,
    )

    def report(step: int, losses: dict[str, float]) -> None:
        click.echo(
            f"Step {step} of {job.steps}: loss {losses['training']:.3f}; "
            f"held out {losses['total']:.3f}, ESTOI {1 - losses['estoi']:.3f}",
            err=True,
        )

    with progress("Training", job.steps) as advance:
        train(job, advance, report)
    click.echo(f"Wrote {out}. Use it with --model.", err=True)


@command.command()
@_shared_options(noise=True)
@click.option("--scenes", type=click.IntRange(1), default=1200, show_default=True, help="To learn from.")
def detector(speech: tuple[Path, ...], noise: tuple[Path, ...], out: Path, seed: int, scenes: int) -> None:
    """The small network that tells talkers from other sources."""
    require("torch", "train")
    from rtsep.files.audio import audio_files
    from rtsep.methods.models import save_model
    from rtsep.training.detector import train_detector
    from rtsep.training.scenes import World
    from rtsep.training.sounds import Sounds, find_speakers

    check_writable(out)
    world = World(Sounds(find_speakers(speech), [audio_files(folder) for folder in noise]))
    with progress("Training", 2 * scenes) as advance:
        save_model(out, "detector", train_detector(world, scenes, seed, advance))
    click.echo(f"Wrote {out}. Use it with --model.", err=True)


@command.command()
@_shared_options(noise=True)
@click.option("--frames", type=click.IntRange(100, 50_000), default=10_000, show_default=True, help="To learn from.")
def rvm(speech: tuple[Path, ...], noise: tuple[Path, ...], out: Path, seed: int, frames: int) -> None:
    """The relevance vector machines of --method rvm."""
    import numpy as np

    from rtsep.files.audio import audio_files
    from rtsep.methods.models import save_model
    from rtsep.methods.weiss_ellis.bands import BANDS
    from rtsep.training.frames import rvm_frames
    from rtsep.training.rvm import train_rvm
    from rtsep.training.sounds import Sounds, find_speakers

    check_writable(out)
    sounds = Sounds(find_speakers(speech), [audio_files(folder) for folder in noise])
    with progress("Mixing speech and noise", None):
        features, labels = rvm_frames(sounds, np.random.default_rng(seed), frames)
    with progress("Training bands", BANDS) as advance:
        model = train_rvm(features, labels, seed, advance)
    save_model(out, "rvm", model)
    click.echo(
        f"Wrote {out}, with {np.count_nonzero(model['weights']) / BANDS:.0f} vectors a band. "
        f"Use it with --method rvm --model.",
        err=True,
    )


@command.command()
@_shared_options(noise=False)
def gmm(speech: tuple[Path, ...], out: Path, seed: int) -> None:
    """The mixture of clean speech for --reconstruct."""
    import numpy as np

    from rtsep.methods.models import save_model
    from rtsep.training.frames import gmm_frames
    from rtsep.training.gmm import ITERATIONS, train_gmm
    from rtsep.training.sounds import find_speakers

    check_writable(out)
    with progress("Reading speech", None):
        frames = gmm_frames(find_speakers(speech), np.random.default_rng(seed))
    with progress("Fitting", ITERATIONS) as advance:
        save_model(out, "gmm", train_gmm(frames, seed, advance))
    click.echo(f"Wrote {out}. Use it with --reconstruct --gmm.", err=True)
