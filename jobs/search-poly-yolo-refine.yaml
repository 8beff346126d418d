# yaml-language-server: $schema=../docs/job.schema.json
# For `tune`: the share of negatives that count as hard, and the anchor, which starts at half the input.
name: outlines-refined
data: my-dataset
preset: poly-yolo-refine
time: 4h
search:
  space:
    model.ohem.fraction: {low: 0.02, high: 0.5, log: true}
    model.anchors.scale: {low: 0.1, high: 1.5, log: true}
