"""Attempts with the analyst at hand: held, debugged, driven by hand or altered. See docs/interactive.md."""
