# yaml-language-server: $schema=../docs/job.schema.json
# For `tune`: the number, scale and aspect of the anchors, round the k-means fit.
name: parts-yolov5
data: my-dataset
preset: yolov5-mobilenetv3
time: 30m
search:
  space:
    model.anchors.per_level: [[2], [3], [4]]
    model.anchors.scale: {low: 0.6, high: 1.6, log: true}
    model.anchors.aspect: {low: 0.6, high: 1.6, log: true}
