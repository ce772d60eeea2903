"""The system call table, and arguments decoded into values."""
