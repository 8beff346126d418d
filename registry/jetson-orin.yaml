# yaml-language-server: $schema=../docs/fleet.schema.json
# Jetson Orin cameras on JetPack 6 or 7. An engine must be built on an Orin with the same JetPack:
# `promote --kit`, `lightdet-edge build` on one bench device, then `promote --artifact`.
targets:
  - kind: tensorrt
    name: orin-nano
    precision: auto
    workspace_mb: 512
    # resource: orin-nano  # If an Orin is a node of your Ray cluster, it builds with no steps by hand.
policy:
  max_p95_ms: 20
  min_recall: 0.7
  max_false_positives: 2
