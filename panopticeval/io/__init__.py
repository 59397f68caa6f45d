"""Bytes: folders and ZIPs, JSON, YAML, PNG, the output guard, and workers."""
