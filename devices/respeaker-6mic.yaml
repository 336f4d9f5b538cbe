# Not checked on hardware.
title: ReSpeaker 6-Mic Circular Array Kit
device_names: ["seeed-8mic-voicecard"]
rate_hz: 16000
capture_channels: 8
channels: [0, 1, 2, 3, 4, 5]
playback_channels: [6, 7]
rotating_slots: true
positions:
  - [-0.0232, 0.0401, 0]
  - [-0.0463, 0, 0]
  - [-0.0232, -0.0401, 0]
  - [0.0232, -0.0401, 0]
  - [0.0463, 0, 0]
  - [0.0232, 0.0401, 0]
source: >-
  ODAS respeaker_6_mic_array.cfg; voice-engine agrees within 0.5 mm.
conflict: >-
  It shares its name with the linear kit. The eight slots can rotate each time the card is opened, which may
  be why ODAS ships two channel maps for it.
hint: >-
  Channels 6 and 7 are playback.
