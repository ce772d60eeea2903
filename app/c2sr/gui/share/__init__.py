"""Sharing only what is needed: slices, redacted traces, and the search of a file for secrets."""
