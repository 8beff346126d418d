# yaml-language-server: $schema=../docs/job.schema.json
# Poly-YOLO with a second stage. The dataset needs polygon labels, and the backbone a GPU.
name: outlines-refined
data: my-dataset
preset: poly-yolo-refine
epochs: 100
