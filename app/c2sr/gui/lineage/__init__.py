"""Lineage in the window."""
