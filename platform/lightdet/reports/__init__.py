"""Pictures of labels, detections and anchors."""
