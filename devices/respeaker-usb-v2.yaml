# Not checked on hardware.
title: ReSpeaker USB Mic Array v2
device_names: ["ReSpeaker 4 Mic Array"]
rate_hz: 16000
capture_channels: 6
channels: [1, 2, 3, 4]
playback_channels: [5]
positions:
  - [-0.032, 0, 0]
  - [0, -0.032, 0]
  - [0.032, 0, 0]
  - [0, 0.032, 0]
source: >-
  The maker's odas.cfg in respeaker/usb_4_mic_array.
conflict: >-
  One owner reports the same order turned by 135 degrees, at a radius of 33.8 mm. An older wiki page lists 48
  kHz firmware.
hint: >-
  Raw microphones need the 6-channel firmware; the 1-channel one has none. Channel 0 is processed audio and
  channel 5 is playback.
