# yaml-language-server: $schema=../docs/job.schema.json
# The default detector. Paths are relative to this file, and flags override it.
name: parts
data: my-dataset
preset: lightdet-n
time: 10m
augment:
  transforms:  # Any of albumentations'.
    - {name: MotionBlur, args: {blur_limit: 5, p: 0.2}}
