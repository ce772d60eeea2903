"""The launcher and the collector. Nothing here may import numpy or Qt: recording must start quickly."""
