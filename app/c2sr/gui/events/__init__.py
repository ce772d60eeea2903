"""The table of events, their details, the search and the list of gaps."""

from c2sr.gui.events.panel import EventsPanel

__all__ = ["EventsPanel"]
