"""The traces that were opened last."""

import os

from c2sr.gui import settings

MAX_RECENT = 8
_KEY = "recent"


def paths() -> list[str]:
    """They are not looked up, since one may lie on a share that hangs."""
    return settings.recall_texts(_KEY)[:MAX_RECENT]


def add(path: str) -> None:
    settings.remember_text(_KEY, os.path.abspath(path), MAX_RECENT)


def forget() -> None:
    settings.remember(_KEY, [])
