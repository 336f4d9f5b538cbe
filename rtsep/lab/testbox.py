"""Measure the configured chain as a hearing-aid test box does, after IEC 60118-0 and -15.

The sound reaches every microphone alike. Levels are in dB SPL, by the calibration or else by Clarity's convention.
"""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from rtsep.arrays.heads import Floats
from rtsep.assembly.build import array_for
from rtsep.config import Config
from rtsep.hearing.ear_tables import SIDES
from rtsep.hearing.fitting import SPEECH_DB_SPL, full_scale_db, is_calibrated
from rtsep.hearing.prescriptions import CENTRES_HZ, speech_spectrum_db
from rtsep.lab.metrics import decibels
from rtsep.processor import Processor

SETTLE_S, NOISE_S, TONE_S = 1.5, 4.0, 0.5
SATURATING_DB_SPL = 90.0
DISTORTION_DB_SPL = {500: 70.0, 800: 70.0, 1600: 65.0}  # by frequency
TONE_WIDTH_HZ = 25.0  # beyond which all counts as distortion or noise
STEP_HZ, STEP_DB_SPL, ATTACK_WITHIN_DB, RELEASE_WITHIN_DB = 2000, (55.0, 90.0, 55.0), 3.0, 4.0
LONGEST_DELAY_S = 0.06


@dataclass(frozen=True)
class EarReport:
    gain_db: dict[str, list[float]]  # at each frequency, for speech-shaped noise, by its level
    ospl90_db_spl: list[float]  # the output for a tone of 90 dB SPL at each frequency
    distortion_percent: dict[str, float]  # with noise, by frequency
    attack_ms: float
    release_ms: float
    delay_ms: float


@dataclass(frozen=True)
class Report:
    calibrated: bool
    frequency_hz: list[float]
    ears: dict[str, EarReport]


class _Box:
    def __init__(self, config: Config, rate_hz: int) -> None:
        self.config, self.rate_hz = config, rate_hz
        self.frequency_hz = CENTRES_HZ[0.47 * rate_hz > CENTRES_HZ]

    def play(self, pressure: Floats, feedback: str | None = None) -> Floats:
        """To (ears, samples), both in units whose RMS in dB is the level in dB SPL."""
        array = array_for(self.config)
        audio = np.zeros((pressure.size, array.width))
        audio[:, array.channels] = pressure[:, None] / 10 ** (full_scale_db(self.config) / 20) / np.array(array.trims)
        processor = Processor(self.config.replace(feedback=feedback or self.config.feedback), self.rate_hz)
        output_db = self.config.output_full_scale_db_spl or full_scale_db(self.config)
        return processor.process(audio).T.astype(float) * 10 ** (output_db / 20)

    def settled(self, pressure: Floats) -> Floats:
        return self.play(pressure)[:, round(SETTLE_S * self.rate_hz) :]

    def tone(self, frequency_hz: float, level_db: float, seconds: float = SETTLE_S + TONE_S) -> Floats:
        phase = 2 * np.pi * frequency_hz * np.arange(round(seconds * self.rate_hz)) / self.rate_hz
        return np.sqrt(2) * 10 ** (level_db / 20) * np.sin(phase)

    def speech_noise(self, level_db: float) -> Floats:
        size = 2 * round((SETTLE_S + NOISE_S) * self.rate_hz / 2)
        phases = np.exp(2j * np.pi * np.random.default_rng(0).random(size // 2 + 1))
        noise = np.fft.irfft(phases * 10 ** (speech_spectrum_db(np.fft.rfftfreq(size, 1 / self.rate_hz)) / 20))
        return noise / noise.std() * 10 ** (level_db / 20)

    def gain_db(self, level_db: float) -> Floats:
        noise = self.speech_noise(level_db)
        signals = np.vstack([noise[round(SETTLE_S * self.rate_hz) :], self.settled(noise)])
        frequency_hz, power = signal.welch(signals, self.rate_hz, nperseg=self.rate_hz // 10)
        sixths = np.abs(np.log2(np.maximum(frequency_hz, 1)[:, None] / self.frequency_hz)) < 1 / 12
        levels_db = decibels(power @ sixths)
        return levels_db[1:] - levels_db[0]

    def ospl90_db(self) -> Floats:
        return decibels(
            np.transpose([self.settled(self.tone(hz, SATURATING_DB_SPL)).var(1) for hz in self.frequency_hz])
        )

    def distortion_percent(self, tone_hz: float, level_db: float) -> Floats:
        out = self.settled(self.tone(tone_hz, level_db))
        frequency_hz, power = signal.periodogram(out, self.rate_hz, "blackmanharris")
        return 100 * np.sqrt(power[:, np.abs(frequency_hz - tone_hz) > TONE_WIDTH_HZ].sum(1) / (power.sum(1) + 1e-30))

    def settling_ms(self, delay_ms: Floats) -> Floats:
        """(attack and release, ears). The howl guard is off, since it would try each step."""
        out = self.play(np.concatenate([self.tone(STEP_HZ, level_db, 2) for level_db in STEP_DB_SPL]), "off")
        starts = np.arange(6000) * self.rate_hz // 1000
        levels_db = decibels(np.add.reduceat(out**2, starts, axis=1) / np.diff(starts, append=out.shape[1]))
        steps_db = levels_db.reshape(len(out), 3, -1)[:, 1:].swapaxes(0, 1)
        within_db = np.array([ATTACK_WITHIN_DB, RELEASE_WITHIN_DB])[:, None, None]
        is_off = np.abs(steps_db - steps_db[..., -100:].mean(2, keepdims=True)) > within_db
        return np.maximum((is_off * np.arange(1, 2001)).max(2) - np.ceil(delay_ms), 0)

    def delay_ms(self) -> Floats:
        noise = self.speech_noise(SPEECH_DB_SPL["normal"])
        cross = np.fft.rfft(self.play(noise, "off")) * np.fft.rfft(noise).conj()
        correlation = np.fft.irfft(cross / (np.abs(cross) + 1e-30))[:, : round(LONGEST_DELAY_S * self.rate_hz)]
        return 1000 * correlation.argmax(1) / self.rate_hz


def measure(config: Config, rate_hz: int) -> Report:
    box = _Box(config, rate_hz)
    gain_db = {f"{level_db:g}": box.gain_db(level_db) for level_db in SPEECH_DB_SPL.values()}
    distortion = {f"{hz}": box.distortion_percent(hz, level_db) for hz, level_db in DISTORTION_DB_SPL.items()}
    ospl90_db, delay_ms = box.ospl90_db(), box.delay_ms()
    attack_ms, release_ms = box.settling_ms(delay_ms)
    ears = {
        side: EarReport(
            gain_db={level: each[ear].round(1).tolist() for level, each in gain_db.items()},
            ospl90_db_spl=ospl90_db[ear].round(1).tolist(),
            distortion_percent={hz: round(float(each[ear]), 2) for hz, each in distortion.items()},
            attack_ms=float(attack_ms[ear]),
            release_ms=float(release_ms[ear]),
            delay_ms=round(float(delay_ms[ear]), 2),
        )
        for ear, side in enumerate(SIDES if config.binaural else ["output"])
    }
    return Report(is_calibrated(config), box.frequency_hz.tolist(), ears)
