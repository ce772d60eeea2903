"""The case in the window."""
