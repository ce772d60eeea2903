"""Finds bytes in all that a trace holds: streams, files, command lines and environments. `run.search` does it."""
