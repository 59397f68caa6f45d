"""Pydantic at the edges: COCO JSON, data.yaml, categories and options."""
