import click

from rtsep.cli import options
from rtsep.cli.terminal import print_json, print_table
from rtsep.errors import DeviceError


def _columns(device: object) -> dict[str, object]:
    return {name: getattr(device, name) for name in ("index", "name", "host_api", "inputs", "outputs", "rate_hz")}


@click.command("devices")
@options.as_json
def command(as_json: bool) -> None:
    """List sound devices, array presets, and which fits which."""
    from rtsep.arrays.array_files import load_array, presets
    from rtsep.live import portaudio
    from rtsep.live.recognise import presets_by_device

    try:
        fits = presets_by_device(portaudio.devices())
    except DeviceError as error:
        fits = {}
        click.echo(error, err=True)
    arrays = [load_array(name) for name in presets()]
    if as_json:
        print_json(
            {
                "devices": [_columns(device) | {"presets": names} for device, names in fits.items()],
                "presets": [
                    {"name": array.name, "microphones": array.mics, "channels": array.width, **array.notes}
                    for array in arrays
                ],
            }
        )
        return
    if fits:
        rows = [(*_columns(device).values(), " or ".join(names)) for device, names in fits.items()]
        print_table(["Index", "Device", "Host API", "In", "Out", "Hz", "Preset"], rows)
    click.echo("" if fits else "No sound devices were found.\n")
    print_table(
        ["Preset", "Array", "Mics", "Channels"],
        [(array.name, array.notes["title"], array.mics, array.width) for array in arrays],
    )
