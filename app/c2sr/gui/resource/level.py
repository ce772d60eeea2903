"""The choice between a stream's plaintext and the bytes that were on the wire."""

from collections.abc import Callable

from c2sr.gui.investigation import Spot
from c2sr.gui.widgets.labels import link
from c2sr.model.layers import Layers


class Level:
    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._heeded: Spot | None = None
        self.is_wire = self.is_offered = False
        self.link = link("", self._toggle, "Between what was decrypted and decoded, and the bytes as they went")
        self.reset()

    def reset(self) -> None:
        self.is_wire, self._heeded = False, None
        self.offer(False)

    def offer(self, differs: bool) -> None:
        self.is_offered = differs
        self.link.setText("Decode" if self.is_wire else "Wire bytes")
        self.link.setVisible(differs)

    def _toggle(self) -> None:
        self.is_wire = not self.is_wire
        self._changed()

    def suits(self, spot: Spot, layers: Layers) -> bool:
        """Whether the spot counts in the bytes that are shown."""
        if (
            fits := not layers.is_decrypted
            or spot.decrypted != self.is_wire
            or spot.end <= layers.prelude[spot.sent] > 0
        ):
            self._heeded = spot
        return fits

    def turn_for(self, spot: Spot) -> bool:
        """To the other level, unless the analyst has turned away from this spot's."""
        if spot is self._heeded:
            return False
        self._heeded, self.is_wire = spot, not self.is_wire
        return True
