# rtsep's settings, at their defaults. Use a copy with --config; flags beat it.

# A preset's name or an array file. Unset: each channel is a microphone of unknown position.
array: null

# Roughly where the talker is, counter-clockwise from +x. Unset: keep everyone who speaks. (-360 to 360)
azimuth_deg: null

# How far from there the talker may be. Unset: 15, or 35 on a head. (2 to 90)
width_deg: null

# With no azimuth, keep only whoever holds the floor.
follow: false

# Directions whose speech is not wanted, such as a television's. (-360 to 360)
ignore_deg: []

# Move the sector with the talker found there, as they walk.
lock_on: false

# How far the listener's head has turned, from a tracker. (-360 to 360)
yaw_deg: 0.0

# How to separate: one of these, or an installed plug-in. (bypass, dsb, binary, soft, smoothed, learned, rvm, rvm-hard, pitch)
method: "learned"

# Values for the parameters that your own method and stages declare.
parameters: null

# Run the papers' methods just as their equations state them.
as_published: false

# Fill in masked cells from a model of clean speech.
reconstruct: false

# recognition masks more gently, for speech recognisers. (listening, recognition)
profile: "listening"

# The most that the algorithm may delay the sound. Unset: 8 when live, else 32. (2 to 32)
latency_ms: null

# How far the rest is turned down at most. (0 to 100)
max_attenuation_db: 50.0

# Strength of the smoothed method's cepstral smoothing. (0 to 1)
smoothing: 0.5

# Give left and right outputs that keep the talker's place.
binaural: false

# With binaural: how far alarms, calls and the talker's silences are turned down. (0 to 100)
awareness_db: 12.0

# Gain before the limiter. (-60 to 30)
volume_db: 0.0

# The limiter's ceiling, in dB FS. (-60 to 0)
ceiling_db: -1.0

# A standard name (N3, or N3,S2 for left and right), Clarity JSON or CSV.
audiogram: null

# Whose audiogram, if the file holds several.
listener: null

# Linear, or compressive. (nal-r, camfit)
prescription: "nal-r"

# In place of a prescription, a CSV of frequency,level_db_spl,left,right.
gains: null

# Compress both ears by the louder, which keeps level cues.
link_ears: true

# The cap on prescribed gain. Raise it only with care. (0 to 80)
max_gain_db: 40.0

# Calibration: the sound level that records at an RMS of 1. (60 to 160)
input_full_scale_db_spl: null

# And the level that an output RMS of 1 plays at. (60 to 160)
output_full_scale_db_spl: null

# With calibration, the greatest level: one, left,right, or a CSV by frequency. Unset: 110.
max_output_db_spl: null

# guard ends a howl; cancel also prevents it. Unset: cancel if live and fitted, else guard. (off, guard, cancel)
feedback: null

# How far the wearer's louder voice is turned down at most. (0 to 40)
own_voice_db: 0.0

# With no array, the one channel to use. (0 to 255)
channel: null

# Channels that hold what a loudspeaker plays, to cancel its echo. Unset: the array's own. (0 to 255)
playback_channels: null

# Unit of an array file that names none. (m, cm, mm)
array_unit: "m"

# The board stands upright, its y axis up, and faces azimuth 90.
upright: false

# Negate the array's x: it is seen from its other side.
mirror: false

# How far the array is turned, counter-clockwise. (-360 to 360)
rotate_deg: 0.0

# Microphone spacing of a bte preset's shell. (3 to 40)
front_to_rear_mm: null

# A model from `rtsep train`, in place of the shipped one.
model: null

# A model from `rtsep train gmm`, when `model` names another.
gmm: null
