"""How a terminal's cell looks."""

from typing import NamedTuple

_CUBE, _GREYS = 16, 232
_LEVELS = (0, 95, 135, 175, 215, 255)
_SWITCHES = {1: "bold", 4: "underline", 7: "reverse"}
_SWITCHED_OFF = {22: "bold", 24: "underline", 27: "reverse"}


class Style(NamedTuple):
    foreground: int | None = None  # one of xterm's 256 colours
    background: int | None = None
    bold: bool = False
    underline: bool = False
    reverse: bool = False

    def sequence(self) -> str:
        """What selects it on a real terminal."""
        numbers = ["0", *(str(number) for number, name in _SWITCHES.items() if getattr(self, name))]
        colours = (38, self.foreground), (48, self.background)
        return f"\x1b[{';'.join(numbers + [f'{side};5;{colour}' for side, colour in colours if colour is not None])}m"


PLAIN = Style()


def rgb_of(colour: int) -> tuple[int, int, int]:
    """Of a colour past the first 16, which are a theme's to choose."""
    if colour >= _GREYS:
        return (grey := 8 + 10 * (colour - _GREYS)), grey, grey
    red, rest = divmod(colour - _CUBE, 36)
    return _LEVELS[red], _LEVELS[rest // 6], _LEVELS[rest % 6]


def _extended(numbers: list[int]) -> int | None:
    """Takes a colour's numbers off the front."""
    kind = numbers.pop(0) if numbers else 0
    values = [min(numbers.pop(0), 255) for _ in range(min(3 if kind == 2 else 1, len(numbers)))]
    if kind == 2 and len(values) == 3:
        red, green, blue = (min(range(6), key=lambda level: abs(_LEVELS[level] - value)) for value in values)
        return _CUBE + 36 * red + 6 * green + blue
    return values[0] if kind == 5 and values else None


def restyled(style: Style, given: tuple[int, ...]) -> Style:
    numbers, fields = list(given), style._asdict()
    while numbers:
        tens, units = divmod(number := numbers.pop(0), 10)
        side = "foreground" if tens in (3, 9) else "background"
        if number == 0:
            fields = PLAIN._asdict()
        elif number in _SWITCHES or number in _SWITCHED_OFF:
            fields[_SWITCHES.get(number) or _SWITCHED_OFF[number]] = number in _SWITCHES
        elif tens in (3, 4):
            fields[side] = units if units < 8 else _extended(numbers) if units == 8 else None
        elif tens in (9, 10) and units < 8:
            fields[side] = 8 + units
    return Style(**fields)
