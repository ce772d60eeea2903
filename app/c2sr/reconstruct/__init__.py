"""Re-executes a scene on a stage, and judges what happened."""
