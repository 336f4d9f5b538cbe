# Not checked on hardware.
title: miniDSP UMA-16
device_names: ["UMA16", "nanoSHARC micArray16"]
rate_hz: 48000
capture_channels: 16
positions:
  - [0.021, -0.063, 0]
  - [0.063, -0.063, 0]
  - [0.021, -0.021, 0]
  - [0.063, -0.021, 0]
  - [0.021, 0.021, 0]
  - [0.063, 0.021, 0]
  - [0.021, 0.063, 0]
  - [0.063, 0.063, 0]
  - [-0.063, 0.063, 0]
  - [-0.021, 0.063, 0]
  - [-0.063, 0.021, 0]
  - [-0.021, 0.021, 0]
  - [-0.063, -0.021, 0]
  - [-0.021, -0.021, 0]
  - [-0.063, -0.063, 0]
  - [-0.021, -0.063, 0]
source: >-
  Acoular minidsp_uma-16.xml.
conflict: >-
  Acoular also ships this layout with x negated: the view from the board's other side. If left and right are
  swapped, set mirror.
hint: >-
  The layout is for a board that lies flat. Set upright when it stands.
