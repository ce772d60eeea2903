"""A reconstruction as it runs, and what it found."""
