"""COCO panoptic: a JSON of segments, and a PNG of segment ids for each image."""
