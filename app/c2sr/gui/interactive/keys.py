"""What a terminal sends for a key."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent

_Key, _Modifier = Qt.Key, Qt.KeyboardModifier
_PLAIN = {
    _Key.Key_Return: b"\r",
    _Key.Key_Enter: b"\r",
    _Key.Key_Backspace: b"\x7f",
    _Key.Key_Tab: b"\t",
    _Key.Key_Backtab: b"\x1b[Z",
    _Key.Key_Escape: b"\x1b",
    _Key.Key_F1: b"\x1bOP",
    _Key.Key_F2: b"\x1bOQ",
    _Key.Key_F3: b"\x1bOR",
    _Key.Key_F4: b"\x1bOS",
}
_LETTERED = {
    _Key.Key_Up: b"A",
    _Key.Key_Down: b"B",
    _Key.Key_Right: b"C",
    _Key.Key_Left: b"D",
    _Key.Key_End: b"F",
    _Key.Key_Home: b"H",
}
_NUMBERED = {_Key.Key_Insert: 2, _Key.Key_Delete: 3, _Key.Key_PageUp: 5, _Key.Key_PageDown: 6}
_NUMBERED |= {_Key(_Key.Key_F5 + step): number for step, number in enumerate((15, 17, 18, 19, 20, 21, 23, 24))}


def bytes_of(event: QKeyEvent) -> bytes:
    key, held = _Key(event.key()), event.modifiers()
    control, alt = bool(held & _Modifier.ControlModifier), bool(held & _Modifier.AltModifier)
    if key in _LETTERED:
        return b"\x1b[" + b"1;5" * control + _LETTERED[key]
    if key in _NUMBERED:
        return b"\x1b[%d~" % _NUMBERED[key]
    if control and (ord("@") <= key <= ord("_") or key == _Key.Key_Space):
        return b"\x1b" * alt + bytes([key & 0x1F])
    typed = _PLAIN.get(key) or event.text().encode("utf-8", "replace")
    return b"\x1b" * (alt and bool(typed)) + typed
