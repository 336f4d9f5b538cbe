# Not checked on hardware.
title: ReSpeaker 4-Mic Linear Array Kit
device_names: ["seeed-8mic-voicecard"]
rate_hz: 16000
capture_channels: 8
channels: [0, 1, 2, 3]
playback_channels: [6, 7]
rotating_slots: true
positions:
  - [-0.0748, 0, 0]
  - [-0.0249, 0, 0]
  - [0.0249, 0, 0]
  - [0.0748, 0, 0]
source: >-
  The distance between the ends is from voice-engine; even spacing and the inner pair's order are assumed.
conflict: >-
  It shares its name with the 6-microphone kit. The eight slots can rotate each time the card is opened.
hint: >-
  Channels 4 and 5 are unused, and 6 and 7 are playback.
