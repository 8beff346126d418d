# yaml-language-server: $schema=../docs/job.schema.json
# YOLOv3 on Darknet-53, with anchors fitted by k-means. It needs a GPU to be practical.
name: parts-yolov3
data: my-dataset
preset: yolov3
epochs: 100
augment:
  multi_scale: 0.25
