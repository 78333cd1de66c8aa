"""Severity, the share of a leaf that is diseased, learned from a few masks."""
