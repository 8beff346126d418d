# yaml-language-server: $schema=../docs/job.schema.json
# SSDLite with the classic recipe: SGD, cut when AP stalls, and stopped when it no longer rises.
name: parts-ssd
data: my-dataset
preset: ssdlite-mobilenetv3
epochs: 200
train:
  optimizer: sgd
  lr: 0.02
  weight_decay: 0.0005
  schedule: plateau
  patience: 20
