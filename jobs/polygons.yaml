# yaml-language-server: $schema=../docs/job.schema.json
# Outlines as well as boxes. The dataset needs polygon labels.
name: outlines
data: my-dataset
time: 20m
model:
  polygons: true
