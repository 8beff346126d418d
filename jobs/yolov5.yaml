# yaml-language-server: $schema=../docs/job.schema.json
# YOLOv5's neck and head on a mobile backbone. `models presets` lists the others.
name: parts-yolov5
data: my-dataset
preset: yolov5-mobilenetv3
time: 20m
