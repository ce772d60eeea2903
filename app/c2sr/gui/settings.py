"""What the window remembers between runs, in $XDG_CONFIG_HOME/c2sr/window.ini. It works without that file too."""

import contextlib
import json
import os
from typing import TypeVar

from PySide6.QtCore import QSettings

T = TypeVar("T")


def _store() -> QSettings | None:
    base = os.environ.get("XDG_CONFIG_HOME", "")
    base = base if os.path.isabs(base) else os.path.join(os.environ.get("HOME", ""), ".config")
    if not os.path.isabs(base):
        return None
    with contextlib.suppress(OSError):
        os.makedirs(os.path.join(base, "c2sr"), 0o700, exist_ok=True)  # filters and paths may be secret
        return QSettings(os.path.join(base, "c2sr", "window.ini"), QSettings.Format.IniFormat)
    return None


def recall(key: str, default: T) -> T:
    """`default` if nothing of its type is stored."""
    store = _store()
    try:
        value = json.loads(str(store.value(key))) if store else None
    except (ValueError, RecursionError):
        return default
    return value if isinstance(value, type(default)) else default


def remember(key: str, value: object) -> None:
    if store := _store():
        store.setValue(key, json.dumps(value))


def recall_texts(key: str) -> list[str]:
    """The latest first."""
    return [text for text in recall(key, list[object]()) if isinstance(text, str)]


def remember_text(key: str, text: str, limit: int) -> None:
    remember(key, [text, *(other for other in recall_texts(key) if other != text)][:limit])
