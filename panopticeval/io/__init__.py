"""Masks in and out: PNG files, Panoptic, PanopticDataset and PanopticWriter."""
