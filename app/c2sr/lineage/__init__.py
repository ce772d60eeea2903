"""Where bytes came from and where they went. docs/lineage.md says what each linkage shows."""
