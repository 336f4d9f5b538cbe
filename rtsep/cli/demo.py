from pathlib import Path

import click

from rtsep.cli import options
from rtsep.cli.remote import Remote, remote_options
from rtsep.cli.terminal import print_json
from rtsep.config import Config


@click.command("demo")
@click.option("--out", type=options.PATH, default="rtsep-demo", show_default=True, help="The folder to write to.")
@click.option("--play", is_flag=True, help="Also play before and after.")
@options.overwrite
@options.as_json
@remote_options
@options.settings(("method", "latency_ms", "max_attenuation_db"))
def command(out: Path, play: bool, overwrite: bool, as_json: bool, remote: Remote, config: Config) -> None:
    """Separate two synthetic voices, with no hardware."""
    from rtsep.files.audio import read_audio
    from rtsep.lab.demo import ARRAY, AZIMUTHS_DEG, MIXTURE, run_demo
    from rtsep.live import portaudio

    if remote.wanted:
        remote.play([MIXTURE], config.replace(array=ARRAY, azimuth_deg=AZIMUTHS_DEG[0]))
        return
    results = run_demo(out, config, overwrite)
    if as_json:
        print_json(
            {
                "talkers": [
                    dict(zip(("file", "azimuth_deg", "sdr_before_db", "sdr_after_db"), (str(path), *rest), strict=True))
                    for path, *rest in results
                ]
            }
        )
    else:
        click.echo(
            f"Two synthetic voices speak at once in a simulated room. One microphone hears {out / 'before.wav'}."
        )
        for path, azimuth_deg, before_db, after_db in results:
            click.echo(
                f"Steered to {azimuth_deg:3.0f} degrees: SDR {before_db:4.1f} -> {after_db:4.1f} dB, "
                f"a gain of {after_db - before_db:.1f} dB. {path}"
            )
    for path in [out / "before.wav", *(result[0] for result in results)] if play else []:
        sink = portaudio.find(None, "output")
        click.echo(f"Playing {path}", err=True)
        portaudio.play(read_audio(path, sink.rate_hz)[0], sink)
