"""Random scenes that cover what users do: any array, room, talkers, noise, loudspeaker and faults."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rtsep.arrays import steering
from rtsep.arrays.geometry import ONE_MICROPHONE, MicArray
from rtsep.dsp.angles import turn
from rtsep.lab.acoustics import Stay, below, play, rms
from rtsep.lab.rooms import DiffuseField, FastRoom, Place, Room, Signals
from rtsep.training.setups import AnyOfTheRooms, loudspeaker, mismatch, random_array, random_box, random_place, spoil
from rtsep.training.shaping import RATE_HZ, Rng, Sound, by_chance, colour
from rtsep.training.sounds import Sounds

SECONDS = 10
SAMPLES = SECONDS * RATE_HZ
EARLY_S, EARLY_IF_QUIET_S, QUIET_SNR_DB = (0.022, 0.044), (0.045, 0.06), 25.0  # with nothing to remove, do less
CLEAR_OF_SECTOR_DEG = 9.0  # between a sector's edge and the nearest unwanted talker
SOFT_EDGE_DEG = 20.0  # on a head, a talker fades out over this much beyond the sector
ECHO_SHARE, LONE_VOICE_SHARE = 0.2, 0.13
LISTENING_SHARE = 0.5  # of calls, in which the near end mostly listens, so that the echo is all there is to hear


class World(NamedTuple):
    """What scenes are made from."""

    sounds: Sounds
    heads: Sequence[MicArray] = ()
    rooms: Sequence[Path] = ()  # measured impulse responses
    array: MicArray | None = None  # if every scene is to be heard through one


class Example(NamedTuple):
    settings: dict[str, Any]  # as the user would give them
    heard: Signals  # the microphones, then any playback
    early: Signals  # the wanted output at each reference microphone
    level: float  # of the references, before any echo

    def from_mid_word(self, rng: Rng, samples: int) -> Example:
        """An excerpt that starts on the wanted sound or just before, as a trimmed file does. Else noise comes first."""
        power = np.square(self.early[0, :-samples], dtype=float) + 1e-20
        lead = int(max(rng.uniform(-0.5, 0.7), 0) * RATE_HZ)
        start = max(rng.choice(power.size, p=power / power.sum()) - lead, 0)
        excerpt = slice(start, start + samples)
        return self._replace(heard=self.heard[:, excerpt], early=self.early[:, excerpt])


class Scenery:
    """An array in a room, to which sounds are added."""

    def __init__(self, rng: Rng, world: World, array: MicArray, real: MicArray, longest_t60_s: float) -> None:
        self.rng, self.sounds, self.array, self.grid = rng, world.sounds, array, steering.grid_for(array)
        self.binaural = array.mics > 1 and rng.random() < (0.75 if array.head else 0.03)
        self.references = array.ears if self.binaural else [0]
        self.box, self.field = random_box(rng, longest_t60_s), DiffuseField(real, RATE_HZ)
        self.room: Room = FastRoom(self.box, real, self.field, RATE_HZ, rng, damping=rng.uniform(1, 1.8))
        self.highest_deg = 50 if len(self.grid.elevations_deg) > 1 and rng.random() < 0.4 else 12
        self.has_echo = rng.random() < ECHO_SHARE
        self.mixture = np.zeros((array.mics, SAMPLES), np.float32)
        self.early = np.zeros((len(self.references), SAMPLES), np.float32)

    def place(self, azimuth_deg: float | None = None, least_m: float = 0.5) -> Place:
        azimuth_deg = self.rng.uniform(0, 360) if azimuth_deg is None else azimuth_deg
        return random_place(self.rng, self.box, azimuth_deg, self.highest_deg, max(least_m, self.array.aperture_m))

    def apart_deg(self, first_deg: float, second_deg: float) -> float:
        return abs(turn(self.grid.bearing(first_deg), self.grid.bearing(second_deg)))

    def add_talker(
        self,
        stays: Sequence[Stay],
        early_s: tuple[float, float],
        level_db: float = 0,
        wanted: float = 1,
        unusual: bool = False,
    ) -> None:
        """At `level_db` they have unit power while they speak. That share of their early sound is `wanted`."""
        voice = self.sounds.unusual_voice if unusual else self.sounds.speech
        heard = play(self.room, voice(self.rng, SAMPLES), stays, RATE_HZ, self.references, early_s)
        speaking = sum(stay.end_s - stay.start_s for stay in stays) / SECONDS
        scale = np.float32(10 ** (level_db / 20) * np.sqrt(speaking) / rms(heard.full[self.references]))
        self.mixture += scale * heard.full
        self.early += scale * np.float32(wanted) * heard.early

    def add_lone_voice(self, place: Place) -> None:
        """A clean voice of an unusual kind, which is the sort that a network would most readily delete."""
        start_s = max(self.rng.uniform(-0.3, 1.5), 0)  # or only noises would ever break a silence
        self.add_talker([Stay(start_s, SECONDS, place)], EARLY_IF_QUIET_S, unusual=True)
        self.add_background(self.rng.uniform(20, 70), hiss_snr_db=(35, 80))

    def add(self, signals: Signals, snr_db: float) -> None:
        self.mixture += below(signals, self.references, 1.0, snr_db)

    def add_source(self, sound: Sound, place: Place, snr_db: float) -> None:
        self.add(play(self.room, sound, _stays(self.rng, place, 0), RATE_HZ).full, snr_db)

    def add_background(self, snr_db: float, hiss_snr_db: tuple[float, float] = (28, 60)) -> None:
        """Babble or noise from all around, and the microphones' own hiss."""
        rng, mics, kind = self.rng, self.array.mics, self.rng.random()
        if kind < 0.3:
            noise = self.sounds.babble(rng, SAMPLES, int(rng.integers(3, 9)) + (mics < 3))
        elif kind < 0.45:
            noise = colour(rng, rng.standard_normal(SAMPLES, np.float32), 1, rng.uniform(-3, 1))
        else:
            noise = self.sounds.noise(rng, SAMPLES)
        starts = (rng.permutation(mics) + rng.uniform(0, 0.5, mics)) * SAMPLES / mics
        self.add(self.field.spread(np.stack([np.roll(noise, int(start)) for start in starts])), snr_db)
        self.add(rng.standard_normal(self.mixture.shape, np.float32), rng.uniform(*hiss_snr_db))

    def _add_echo(self) -> Sound:
        """A loudspeaker that is late, drifts and distorts, and may be moved. Returns what it was given to play."""
        rng = self.rng
        played = self.sounds.speech(rng, SAMPLES) if rng.random() < 0.85 else self.sounds.recorded(rng, SAMPLES)
        if rng.random() < 0.4:
            played = played * np.repeat(rng.random(5) < 0.6, SAMPLES // 5)
        late_s = rng.uniform(0, 0.25 if rng.random() < 0.5 else 0.03)
        sound = np.pad(loudspeaker(rng, played), (int(late_s * RATE_HZ), RATE_HZ))[:SAMPLES]
        least_m, moved_s = 2 ** rng.uniform(-3.5, -1), rng.uniform(3, 8) if rng.random() < 0.2 else SECONDS
        spans = [(0, moved_s), (moved_s - 0.02, SECONDS)][: 1 + (moved_s < SECONDS)]
        stays = [Stay(start_s, end_s, self.place(least_m=least_m)) for start_s, end_s in spans]
        if rng.random() < 0.92:  # else it plays into headphones
            self.add(play(self.room, sound, stays, RATE_HZ).full, rng.uniform(-22, 5))
        return played.astype(np.float32)

    def finish(self, **settings: Any) -> Example:
        rng, level, playback = self.rng, rms(self.mixture[self.references]), []
        if self.has_echo:
            playback, settings["playback_channels"] = [self._add_echo()], [self.array.width]
        mismatch(rng, self.mixture, self.early, self.references)
        spoil(rng, self.mixture, self.references)
        heard = np.zeros((self.array.width, SAMPLES), np.float32)
        heard[list(self.array.channels)] = self.mixture
        return Example({"binaural": self.binaural} | settings, np.vstack([heard, *playback]), self.early, level)


def _stays(rng: Rng, place: Place, shift_deg: float) -> list[Stay]:
    """Talking throughout, starting late, stopping early, or pausing and perhaps shifting in their seat."""
    first_s, second_s = np.sort(rng.uniform(0.5, SECONDS - 0.5, 2))
    shifted = place._replace(azimuth_deg=place.azimuth_deg + rng.uniform(-shift_deg, shift_deg))
    chances = {
        (Stay(0, SECONDS, place),): 0.6,
        (Stay(second_s, SECONDS, place),): 0.08,
        (Stay(first_s, SECONDS, place),): 0.1,
        (Stay(0, second_s, place),): 0.07,
        (Stay(0, first_s, place), Stay(second_s, SECONDS, shifted)): 0.15,
    }
    return list(by_chance(rng, chances))


def one_talker_example(rng: Rng, world: World, worn_share: float = 0.08) -> Example:
    """One talker is wanted, and their direction is roughly known."""
    scene = Scenery(rng, world, *random_array(rng, world.heads, world.array, worn_share), 0.85)
    array, grid = scene.array, scene.grid
    width_deg = (35 if array.head else 15) if rng.random() < 0.75 else rng.uniform(11, 45)
    told_deg = rng.uniform(0, 360)
    if (array.head or grid.span_deg < 360) and rng.random() < 0.6:
        told_deg = (0 if array.head else grid.start_deg + 90) + rng.normal(0, 15)
    off_deg = (
        np.clip(rng.normal(0, 0.3), -0.7, 0.7) * width_deg if rng.random() < 0.7 else rng.uniform(-1, 1) * width_deg
    )
    beyond = rng.random() if array.head and rng.random() < 0.1 else 0.0
    off_deg = np.sign(off_deg) * (width_deg + beyond * SOFT_EDGE_DEG) if beyond else off_deg
    others = int(rng.choice(4, p=[0.15, 0.46, 0.28, 0.11]))
    snr_db = rng.uniform(3, 25) if rng.random() < (0.8 if others else 0.3) else rng.uniform(-3 if others else 15, 60)
    if not others or rng.random() > 0.04:  # else the chosen talker never speaks
        stays = _stays(rng, scene.place(told_deg + off_deg), 0 if beyond else min(10, width_deg - abs(off_deg) + 2))
        early_s = EARLY_IF_QUIET_S if snr_db > QUIET_SNR_DB and not others else EARLY_S
        scene.add_talker(stays, early_s, wanted=1 - beyond)
    sir_db = rng.uniform(-7, 7) if rng.random() < 0.85 else rng.uniform(-15, 20)
    least_deg = width_deg + (SOFT_EDGE_DEG - 3 if array.head else CLEAR_OF_SECTOR_DEG)
    for _ in range(others):
        other_deg = told_deg
        while scene.apart_deg(other_deg, told_deg) < least_deg:
            other_deg = rng.uniform(0, 360) if rng.random() < 0.75 else told_deg + rng.uniform(-2, 2) * least_deg
        sound = world.sounds.speech(rng, SAMPLES) if rng.random() < 0.88 else world.sounds.noise(rng, SAMPLES)
        scene.add_source(sound, scene.place(other_deg), sir_db + 10 * np.log10(others) + rng.normal(0, 2))
    scene.add_background(snr_db)
    return scene.finish(array=array, azimuth_deg=told_deg % 360, width_deg=width_deg)


def _turns(rng: Rng, places: Sequence[Place]) -> list[list[Stay]]:
    """Each talker's stays: by turns that may overlap, or all at once."""
    if rng.random() < 0.12:
        return [_stays(rng, place, 10) for place in places[:2]]
    stays: list[list[Stay]] = [[] for _ in places]
    start_s, seat = max(rng.uniform(-1, 2.5), 0), 0
    while start_s < SECONDS - 0.4:
        end_s = min(start_s + rng.uniform(0.5, 3.5), SECONDS)
        stays[seat].append(Stay(start_s, end_s, places[seat]))
        start_s = end_s + (rng.uniform(-0.45, 0.6) if len(places) > 1 and rng.random() < 0.85 else rng.uniform(0.3, 3))
        start_s, seat = (
            start_s if end_s < SECONDS else SECONDS,
            (seat + int(rng.integers(1, max(len(places), 2)))) % len(places),
        )
    return [each for each in stays if each]


def everyone_example(rng: Rng, world: World) -> Example:
    """People take turns among machines and music, and nobody says where they are."""
    scene = Scenery(rng, world, *random_array(rng, world.heads, world.array, 0.08), 0.85)
    settings: dict[str, Any] = {"array": scene.array}
    if world.array is None and rng.random() < 0.27:
        settings, scene.binaural, scene.references, scene.early = {}, False, [0], scene.early[:1]
        if world.rooms and scene.array.mics == 2 and rng.random() < 0.5:
            scene.room = AnyOfTheRooms(rng, world.rooms, 2)
    if rng.random() < LONE_VOICE_SHARE:
        scene.add_lone_voice(scene.place())
        return scene.finish(**settings)
    places = [scene.place() for _ in range(rng.choice([1, 2, 3, 4], p=[0.3, 0.35, 0.2, 0.15]))]
    if settings and rng.random() < 0.14:
        ignored = scene.place(least_m=0.8)
        places = [place for place in places if scene.apart_deg(place.azimuth_deg, ignored.azimuth_deg) > 28]
        scene.add_source(world.sounds.speech(rng, SAMPLES), ignored, rng.uniform(-6, 10))
        settings["ignore_deg"] = [(ignored.azimuth_deg + np.clip(rng.normal(0, 4), -9, 9)) % 360]
    spread_db = 4 if rng.random() < 0.8 else 10
    for stays in _turns(rng, places) if places and rng.random() > 0.02 else ():
        scene.add_talker(stays, EARLY_IF_QUIET_S, rng.uniform(-spread_db, spread_db))
    machines = int(rng.choice(3, p=[0.45, 0.4, 0.15]))
    for _ in range(machines):
        scene.add_source(world.sounds.noise(rng, SAMPLES, 0), scene.place(), rng.uniform(-6, 14))
    scene.add_background(rng.uniform(0, 14) if rng.random() < (0.3 if machines else 0.7) else rng.uniform(14, 50))
    example = scene.finish(**settings)
    if not settings and rng.random() < 0.06:  # one signal, panned
        example.heard[1 : scene.array.mics] = example.heard[0] * rng.uniform(0.3, 1.5, (scene.array.mics - 1, 1))
    return example


def mono_example(rng: Rng, world: World) -> Example:
    scene = Scenery(rng, world, ONE_MICROPHONE, ONE_MICROPHONE, 0.6)
    if world.rooms and rng.random() < 0.15:
        scene.room = AnyOfTheRooms(rng, world.rooms, 1)
    snr_db = rng.uniform(-6, 10) if rng.random() < 0.75 else rng.uniform(10, 55)
    least_m = 0.2 if rng.random() < 0.8 else 0.8  # or else reverberation would be a sure sign of noise
    if rng.random() < LONE_VOICE_SHARE:
        scene.add_lone_voice(scene.place(least_m=least_m))
        return scene.finish()
    places = [scene.place(least_m=least_m) for _ in range(1 + (rng.random() < 0.15))]
    talkers = _turns(rng, places) if len(places) > 1 or rng.random() < 0.1 else [_stays(rng, places[0], 0)]
    if scene.has_echo and rng.random() < LISTENING_SHARE:
        snr_db, answer_s = rng.uniform(10, 45), rng.uniform(2, SECONDS - 1)
        talkers = [[Stay(answer_s, min(answer_s + rng.uniform(0.5, 4), SECONDS), places[0])]]
    for stays in talkers:
        scene.add_talker(stays, EARLY_IF_QUIET_S if snr_db > QUIET_SNR_DB else EARLY_S, rng.uniform(-3, 3))
    kinds = [
        world.sounds.noise(rng, SAMPLES) * np.float32(rng.uniform(0.3, 1)) for _ in range(rng.choice([1, 1, 2, 2, 3]))
    ]
    heard = np.sum(kinds, axis=0)[None]
    if rng.random() < 0.5:
        heard = play(scene.room, heard[0], [Stay(0, SECONDS, scene.place(least_m=1.5))], RATE_HZ).full
    scene.add(heard, snr_db)
    return scene.finish()
