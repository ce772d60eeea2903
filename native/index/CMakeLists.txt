# The index's loop over events.
