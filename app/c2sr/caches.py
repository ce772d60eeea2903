"""Where c2sr keeps what it can rebuild."""

import os


def cache_folder(name: str, make: bool) -> str:
    """Raises OSError if there is no home, or if it would be made in somebody else's."""
    base = os.environ.get("XDG_CACHE_HOME", "")
    base = base if os.path.isabs(base) else os.path.join(os.environ.get("HOME", ""), ".cache")
    if not os.path.isabs(base):
        raise FileNotFoundError("there is no home folder")
    folder = os.path.join(base, "c2sr", name)
    if make:
        existing = os.path.dirname(folder)
        while not os.path.exists(existing) and existing.strip("/"):
            existing = os.path.dirname(existing)
        if os.stat(existing).st_uid != os.geteuid():
            raise PermissionError("it is somebody else's home, as under sudo")
        for each in (base, os.path.dirname(folder), folder):
            os.makedirs(each, 0o700, exist_ok=True)
    return folder
