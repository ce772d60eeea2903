"""A trace as cached columns, and the filter language that works on them. docs/index.md explains how."""
