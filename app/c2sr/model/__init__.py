"""Processes, descriptors and the three kinds of resource, rebuilt from a trace. No IO."""
