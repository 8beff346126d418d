# yaml-language-server: $schema=../docs/job.schema.json
# For `tune`: the best model within a limit. Backbone and input size join the preset's own space.
name: parts-fast
data: my-dataset
time: 1h
search:
  max_latency_ms: 4
