"""Coded rules and findings, shared by scoring and the validator."""
