"""Make the audio in rtsep/demo/. Needs the [lab] extra, and: pip install piper-tts huggingface_hub

The voices are Piper's LJSpeech and John, which were trained on public-domain recordings.
"""

import numpy as np
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

from rtsep.files.audio import write_audio
from rtsep.lab.acoustics import Stay
from rtsep.lab.demo import ARRAY, AZIMUTHS_DEG, MIXTURE, VOICES
from rtsep.lab.recipe import Recipe, Voice
from rtsep.lab.rooms import Place, Shoebox
from rtsep.lab.simulate import simulate

RATE_HZ, SECONDS = 16_000, 12
TEXTS = {
    "ljspeech": "The ferry leaves the harbour at seven, so we should pack tonight. Bring a warm coat, "
    "a flask of tea, and the map of the northern islands. We can buy bread when we land.",
    "john": "My neighbour has been rebuilding an old piano in his garage. Every evening he tunes a few more strings, "
    "and by the spring he hopes to play a whole song on it for his daughter.",
}


def speak(name: str, text: str) -> np.ndarray:
    model = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file) for file in (model, f"{model}.json")))
    pause = np.zeros(voice.config.sample_rate // 4, np.float32)
    speech = np.concatenate([part for chunk in voice.synthesize(text) for part in (pause, chunk.audio_float_array)])
    speech = soxr.resample(speech, voice.config.sample_rate, RATE_HZ)
    return 0.5 * np.pad(speech, (0, SECONDS * RATE_HZ))[: SECONDS * RATE_HZ, None]


if __name__ == "__main__":
    for path, (name, text) in zip(VOICES, TEXTS.items(), strict=True):
        write_audio(path, speak(name, text), RATE_HZ, "PCM_16")
    first, second = (Voice(None, [Stay(0, SECONDS, Place(azimuth_deg, 1.0, 10))]) for azimuth_deg in AZIMUTHS_DEG)
    room = Shoebox(np.array([6.2, 4.8, 2.9]), 0.3, np.array([2.9, 2.0, 1.0]))
    recipe = Recipe(
        "demo", ARRAY, room, first, [second], fast=False, seconds=SECONDS, gain_error_db=1, position_error_mm=0.5
    )
    write_audio(MIXTURE, simulate(recipe).mixture, RATE_HZ, "PCM_16")
