"""The selected resource: its automaton, byte map or zones, and its content."""
