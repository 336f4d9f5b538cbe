"""Put into words what the pipeline has noticed, away from the audio thread."""

import logging
import math

from rtsep.arrays.geometry import MicArray
from rtsep.arrays.layout import Layout
from rtsep.assembly.plug_ins import PlugIns
from rtsep.dsp.health import COPY, DEAD, FAULTS, WELL, WIND
from rtsep.dsp.pipeline import Pipeline

MOST_MESSAGES = 5  # about any one thing
AUDIBLE_LIMITING_DB = 3.0

log = logging.getLogger(__name__)


def hint_for(array: MicArray) -> str:
    """What to try when its microphones give no sound."""
    return array.notes.get("hint", "`rtsep check` tells more.")


class Notices:
    def __init__(self, layout: Layout, pipeline: Pipeline, plug_ins: PlugIns) -> None:
        self._array, self._pipeline, self._plug_ins = layout.array, pipeline, plug_ins
        self._faults, self._shift, self._howls = [float(WELL)] * layout.array.mics, 0, 0
        self.subject = ""  # starts each message
        self._said: dict[object, int] = {}

    def _say(self, topic: object, message: str) -> None:
        self._said[topic] = self._said.get(topic, 0) + 1
        if self._said[topic] <= MOST_MESSAGES:
            last = " This keeps changing, and will not be reported again." if self._said[topic] == MOST_MESSAGES else ""
            log.warning(self.subject + message + last)

    def _spare_with_sound(self) -> str:
        spare = [
            column
            for column in range(self._array.width)
            if column not in self._array.channels and self._pipeline.hop_in[:, column].any()
        ]
        return f" Channels {spare} carry sound but are not mapped: is the array right?" if spare else ""

    def introduce(self) -> None:
        """Say so if the channels are taken for microphones with no array to say that they are."""
        if self._array.mics > 1 and not self._array.located:
            log.info(
                "%sNo array is named, so %d channels are used as microphones of unknown position.",
                self.subject,
                self._array.mics,
            )

    def unusable(self) -> str | None:
        """Why there is no array to work with, if there is none."""
        faults, hint = self._pipeline.health.fault.tolist(), hint_for(self._array)
        if not self._pipeline.levels.running.frames:
            return (
                f"channels {list(self._array.channels)} are all silent. Is it muted?{self._spare_with_sound()} {hint}"
            )
        if self._array.located and faults.count(WELL) < 2:
            cause = (
                "identical: one processed signal, not raw microphones"
                if COPY in faults
                else "silent or faulty, all but one"
            )
            return f"channels {list(self._array.channels)} are {cause}. {hint}"
        return None

    def conclude(self) -> None:
        """At the end of a file: silence, or a crushed waveform, must not pass for success."""
        if self._pipeline.hops.value and not self._pipeline.levels.running.frames:
            self._say("silence", f"The output is silent, because {self.unusable()}")
        deepest_db = -20 * math.log10(max(self._pipeline.limiter.held.deepest, 1e-30))
        if deepest_db > AUDIBLE_LIMITING_DB and not self._plug_ins.aid:
            self._say("limiter", f"The limiter cut peaks by up to {deepest_db:.0f} dB. A lower volume_db keeps them.")

    def log(self) -> None:
        """Warn of each change since the last call."""
        health, aid = self._pipeline.health, self._plug_ins.aid
        faults = health.fault.tolist()
        if self._array.located and faults != self._faults:  # in plain stereo, a copy or an empty side is no fault
            for mic, (before, fault) in enumerate(zip(self._faults, faults, strict=True)):
                if fault != before:
                    action = {
                        WELL: "has recovered, and is used again.",
                        WIND: "is in the wind, and is left out until that drops.",
                        COPY: "is a copy of another. Is this a raw microphone?",
                    }
                    left_out = (
                        f"is {FAULTS[int(fault)]}, and is left out.{self._spare_with_sound() if fault == DEAD else ''}"
                    )
                    self._say(
                        mic, f"Microphone {mic} (channel {self._array.channels[mic]}) {action.get(fault, left_out)}"
                    )
            if len(faults) > 1 and faults.count(WELL) < 2 <= self._faults.count(WELL):
                self._say(
                    "alone", "Only one microphone is left. It can remove noise, but cannot choose between talkers."
                )
            self._faults = faults
        if health.slots and health.rotation.shift != self._shift:
            self._shift = int(health.rotation.shift)
            self._say("slots", f"The capture slots are shifted by {self._shift}, and are read accordingly.")
        if aid and aid.guard.now.howls > self._howls:
            self._howls = int(aid.guard.now.howls)
            self._say("howl", "Feedback howl: the gain was turned down. Use closed headphones, or less gain.")
