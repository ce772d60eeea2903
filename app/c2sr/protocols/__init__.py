"""Protocols: bytes in, values out. No IO, and it makes no difference how the input is split."""
