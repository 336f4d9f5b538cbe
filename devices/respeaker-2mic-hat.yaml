# Not checked on hardware.
title: ReSpeaker 2-Mics Pi HAT
device_names: ["seeed-2mic-voicecard", "seeed2micvoicec"]
rate_hz: 16000
capture_channels: 2
positions:
  - [-0.029, 0, 0]
  - [0.029, 0, 0]
source: >-
  The 58 mm spacing in voice-engine/voice-engine.
conflict: >-
  Which end is channel 0 is unconfirmed.
