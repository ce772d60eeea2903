"""Makes new traces from old ones: slices, and redacted copies. docs/sharing.md says what they hold."""
