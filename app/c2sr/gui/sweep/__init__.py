"""The sweep of a folder of traces."""
