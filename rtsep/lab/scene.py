"""A scene: what an array heard, with its parts known. It is saved as a folder of WAV files."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rtsep.arrays.array_files import write_array
from rtsep.arrays.geometry import MicArray
from rtsep.assembly.build import array_for
from rtsep.config import Config
from rtsep.errors import InputError
from rtsep.files.audio import read_audio, write_audio
from rtsep.lab.acoustics import Stay
from rtsep.lab.rooms import Place
from rtsep.parsing.storage import check_writable, is_input, read_text, replacing
from rtsep.processor import Audio

_ARRAY_FILES = ("array.sofa", "array.yaml", "array.csv")


@dataclass(frozen=True)
class Scene:
    name: str
    rate_hz: int
    array: MicArray
    azimuth_deg: float | None  # what rtsep is told
    target: Audio  # (samples, channels)
    others: dict[str, Audio]  # each interferer and noise, likewise
    early: Audio | None = None  # the target's first 50 ms: at microphone 0, or at both ears of a head
    dry: Audio | None = None
    path: Sequence[Stay] = field(default_factory=tuple)  # where the target really is
    sofa: Path | None = None  # the file that `array` came from, if it has measured responses

    @property
    def rest(self) -> Audio:
        return np.sum(list(self.others.values()), axis=0)

    @property
    def mixture(self) -> Audio:
        return self.target + self.rest


def save_scene(scene: Scene, folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()) and not (folder / "scene.json").exists():
        raise InputError(f"{folder} holds other files, which a scene could replace. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    parts = {"mix": scene.mixture, "target": scene.target, "rest": scene.rest, "early": scene.early, "dry": scene.dry}
    sounds = {folder / f"{name}.wav": audio for name, audio in (parts | scene.others).items() if audio is not None}
    array_file = folder / ("array.sofa" if scene.sofa else "array.yaml")
    is_in_place = scene.sofa is not None and array_file.exists() and array_file.samefile(scene.sofa)
    check_writable(folder / "scene.json", *sounds, *([] if is_in_place else [array_file]))
    for stale in [*folder.glob("interferer-*.wav"), *(folder / name for name in _ARRAY_FILES)]:
        if not is_input(stale) and stale != array_file:
            stale.unlink(missing_ok=True)
    path = [
        {"start": stay.start_s, "end": stay.end_s, "azimuth": stay.place.azimuth_deg, "to_azimuth": stay.to_azimuth_deg}
        for stay in scene.path
    ]
    with replacing(folder / "scene.json") as partial:
        partial.write_text(json.dumps({"told_azimuth": scene.azimuth_deg, "target": path}, indent=1))
    for file, audio in sounds.items():
        write_audio(file, audio, scene.rate_hz)
    if not scene.sofa:
        write_array(array_file, scene.array)
    elif not is_in_place:
        shutil.copyfile(scene.sofa, array_file)


def recorded_scene(name: str, target: Path, others: Sequence[Path], config: Config) -> Scene:
    """From parts that were recorded one at a time through the same array. All are cut to the shortest."""
    heard, rate_hz = read_audio(target)
    rest = {str(index): read_audio(path, rate_hz)[0] for index, path in enumerate(others)}
    for path, audio in zip(others, rest.values(), strict=True):
        if audio.shape[1] != heard.shape[1]:
            raise InputError(f"{path} has {audio.shape[1]} channels, but {target} has {heard.shape[1]}.")
    length = min(map(len, [heard, *rest.values()]))
    array = array_for(config, heard.shape[1])
    return Scene(
        name, rate_hz, array, config.azimuth_deg, heard[:length], {key: audio[:length] for key, audio in rest.items()}
    )


def load_scene(folder: Path) -> Scene:
    try:
        described = json.loads(read_text(folder / "scene.json"))
        told_deg = described["told_azimuth"]
        path = [
            Stay(float(stay["start"]), float(stay["end"]), Place(float(stay["azimuth"])), stay.get("to_azimuth"))
            for stay in described["target"]
        ]
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{folder / 'scene.json'} is not from `rtsep simulate`: {error}") from None
    array = next((folder / name for name in _ARRAY_FILES if (folder / name).exists()), None)
    scene = recorded_scene(
        folder.name, folder / "target.wav", [folder / "rest.wav"], Config(array=array, azimuth_deg=told_deg)
    )
    early, dry = (read_audio(file)[0] if file.exists() else None for file in (folder / "early.wav", folder / "dry.wav"))
    return replace(scene, early=early, dry=dry, path=path)


def redescribed(scene: Scene, config: Config) -> Scene:
    """The same sound, with rtsep told of the array and mounting in `config`, as far as it gives any."""
    array = array_for(config if config.array is not None else config.replace(array=scene.array))
    return replace(scene, array=array.heard_in(scene.target.shape[1]))
