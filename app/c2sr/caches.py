"""Where c2sr keeps its own files."""

import os


def cache_folder(name: str, make: bool) -> str:
    """Raises OSError if there is no home, or if it would be made in somebody else's."""
    return _folder("XDG_CACHE_HOME", ".cache", name, make)


def data_folder(name: str, make: bool) -> str:
    return _folder("XDG_DATA_HOME", ".local/share", name, make)


def config_folder(name: str) -> str | None:
    try:
        return _folder("XDG_CONFIG_HOME", ".config", name, make=False)
    except OSError:
        return None


def _folder(variable: str, default: str, name: str, make: bool) -> str:
    base = os.environ.get(variable, "")
    base = base if os.path.isabs(base) else os.path.join(os.environ.get("HOME", ""), default)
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
