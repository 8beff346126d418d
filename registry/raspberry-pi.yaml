# yaml-language-server: $schema=../docs/fleet.schema.json
# Raspberry Pi 4 or 5. With a kit built on one of them, `auto` takes whichever precision is fastest there.
targets:
  - kind: onnx-cpu
    name: pi
    threads: 4
policy:
  max_p95_ms: 100
  max_size_mb: 10
