"""COCO metrics, error analysis and intervals."""
