"""Rules that point at suspicious activity."""
