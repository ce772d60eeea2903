"""What this install lacks, and how to get it."""

QT_REMEDY = (
    "sudo apt install fonts-dejavu-core libdbus-1-3 libegl1 libfontconfig1 libgl1 libglib2.0-0 libxcb-cursor0"
    " libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 libxcb-xkb1 libxkbcommon-x11-0"
)
PDF_REMEDY = "sudo apt install libharfbuzz-subset0 libpango-1.0-0 libpangoft2-1.0-0"


def is_recorder_only() -> bool:
    """packaging/recorder_wheel.py marks that wheel's version."""
    from importlib import metadata

    try:
        return metadata.version("c2sr").endswith("+recorder")
    except metadata.PackageNotFoundError:
        return False


def package_remedy() -> str:
    if is_recorder_only():
        return "this install is the recorder alone: take the trace to a full one, or install the full wheel over it"
    return "install c2sr's wheel or checkout again, with its dependencies"


def lacking(error: ImportError) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        is_ours = error.name.startswith("c2sr.")
        return f"the Python module {error.name if is_ours else error.name.partition('.')[0]} is not installed"
    return f"a library does not load ({error})"


def remedy(error: ImportError) -> str:
    """A module that is there but does not load has a `path`."""
    return f"Qt needs these: {QT_REMEDY}" if "/PySide6/" in (error.path or "") else package_remedy()
