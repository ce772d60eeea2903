"""What the analyst can ask for by name. Each view lists its own, and the menus and the palette show them all."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum


class Menu(Enum):
    FILE = "&File"
    EDIT = "&Edit"
    VIEW = "&View"
    GO = "&Go"
    SCENE = "&Scene"
    RECONSTRUCT = "&Reconstruct"
    CASE = "&Case"
    HELP = "&Help"


@dataclass(frozen=True, eq=False)
class Command:
    menu: Menu
    group: int  # groups stand in this order, with a line between them
    text: str  # an & marks its letter
    act: Callable[[], object]
    keys: str = ""  # several are parted by "; "
    hint: str = ""
    enabled: Callable[[], object] = lambda: True
    checked: Callable[[], bool] | None = None
    submenu: str = ""

    @property
    def title(self) -> str:
        """Out of its menu."""
        plain = f"{self.submenu}: {self.text}" if self.submenu else self.text
        return "&".join(part.replace("&", "") for part in plain.split("&&"))

    def run(self) -> None:
        if self.enabled():
            self.act()
