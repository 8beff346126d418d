# yaml-language-server: $schema=../docs/job.schema.json
# Small objects in large frames: overlapping tiles, in training and on the device.
name: drone
data:
  sources: [flight-1.zip, flight-2.zip]
  unlabelled: skip
  rename: {van: car}
  classes: [car, person]
time: 1h
model:
  tiles: 3x2
augment:
  flip: 0.5  # Seen from above, nothing is upside down.
