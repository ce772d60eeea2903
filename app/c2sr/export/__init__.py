"""Writes a trace, or a part of it, in the formats of other tools."""
