"""The evidence file: write it, seal it, read it. docs/trace-format.md describes the bytes."""
