# yaml-language-server: $schema=../docs/job.schema.json
# For `tune`: how many negatives SSD mines for each positive, and the scale of its priors.
name: parts-ssd
data: my-dataset
preset: ssdlite-mobilenetv3
time: 1h
search:
  space:
    model.ohem.ratio: {low: 1, high: 10, log: true}
    model.anchors.scale: {low: 0.5, high: 1.5, log: true}
    model.anchors.fit: [scales, kmeans]
