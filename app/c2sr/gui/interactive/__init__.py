"""Attempts that the analyst takes part in: what is asked for, the edits, and the stage's terminals."""
