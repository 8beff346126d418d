# yaml-language-server: $schema=../docs/fleet.schema.json
# PCs with an RTX card that watch several streams. The engine builds anywhere, and is scored where there is a GPU.
targets:
  - kind: tensorrt-rtx
    batch: 8
  - onnx-cpu  # For a box whose card has failed.
score: 0.4
policy:
  min_ap: 0.4
