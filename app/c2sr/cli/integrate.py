"""Puts the files of packaging/desktop and packaging/completion where desktops and shells look for them."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import click

from c2sr._native import built
from c2sr.caches import data_folder
from c2sr.cli import say
from c2sr.cli.output import print_line
from c2sr.errors import Error

_COMPLETION = {
    "completion/c2sr.bash": "bash-completion/completions/c2sr",
    "completion/_c2sr": "zsh/site-functions/_c2sr",
    "completion/c2sr.fish": "fish/vendor_completions.d/c2sr.fish",
}
_DESKTOP = {
    "desktop/c2sr.desktop": "applications/c2sr.desktop",
    "desktop/c2sr.svg": "icons/hicolor/scalable/apps/c2sr.svg",
    "desktop/c2sr.xml": "mime/packages/c2sr.xml",
}
_DATABASES = (
    ("update-mime-database", "mime", "shared-mime-info"),
    ("update-desktop-database", "applications", "desktop-file-utils"),
)


def own_command() -> list[str]:
    """What starts this c2sr whatever the PATH, which for a desktop or a service is not the shell's."""
    for script in (os.path.abspath(sys.argv[0]), os.path.join(sysconfig.get_path("scripts"), "c2sr")):
        if os.path.basename(script) == "c2sr" and os.path.isfile(script):
            return [script]
    return [sys.executable, "-P", "-m", "c2sr"]


def _exec_word(word: str) -> str:
    """Quoted as the Desktop Entry Specification has it: once as an argument, and again as a string."""
    if not word.isprintable():
        raise Error(f"a desktop entry cannot name {word}; install c2sr under a plainer path")
    if re.fullmatch(r"[\w/.+-]+", word):
        return word
    return '"' + re.sub(r'["`$\\]', r"\\\g<0>", word).replace("\\", "\\\\").replace("%", "%%") + '"'


def _content(source: str) -> bytes:
    data = Path(built(f"packaging/{source}")).read_bytes()
    if not source.endswith(".desktop"):
        return data
    return data.replace(b"Exec=c2sr", b"Exec=" + " ".join(map(_exec_word, own_command())).encode())


def _install(share: Path, force: bool) -> None:
    wanted = _COMPLETION | (_DESKTOP if find_spec("PySide6") else {})
    files = {share / place: _content(source) for source, place in wanted.items()}
    for path, data in files.items():
        if not force and os.path.lexists(path) and not (path.is_file() and path.read_bytes() == data):
            raise Error(f"{path} exists already, and differs; --force replaces it")
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        print_line(f"wrote {path}")
    if wanted == _COMPLETION:
        say("this install has no window, so it gets no desktop entry")
    if os.environ.get("SHELL", "").endswith("/zsh"):
        say(f"zsh needs {share}/zsh/site-functions in its fpath, before compinit runs")


def _remove(share: Path) -> None:
    for path in (share / place for place in (_COMPLETION | _DESKTOP).values()):
        if os.path.lexists(path):
            path.unlink()
            print_line(f"removed {path}")


def _update_databases(share: Path) -> None:
    for program, folder, package in _DATABASES:
        if not (share / folder).is_dir():
            continue
        if not shutil.which(program):
            say(f"{program} is missing, so file managers will not notice; sudo apt install {package}, and repeat this")
        elif (done := subprocess.run([program, share / folder], capture_output=True, errors="replace")).returncode:
            raise Error(f"{program} failed: {done.stderr.strip()}")
    if (icons := share / "icons/hicolor").is_dir():
        os.utime(icons)  # which makes a cache of the icons stale


@click.command("integrate")
@click.option("--remove", is_flag=True, help="Take the files away again.")
@click.option("--into", metavar="DIR", help="By default $XDG_DATA_HOME. For all users, /usr/local/share.")
@click.option("--force", is_flag=True, help="Replace files that differ, such as those of another install.")
def integrate_command(remove: bool, into: str | None, force: bool) -> None:
    """Add c2sr to your desktop and your shell.

    It installs a menu entry, an icon, the file types of traces and cases, and completion for bash, zsh and fish.
    """
    try:
        share = Path(into).absolute() if into else Path(data_folder("", make=False)).parent
    except OSError as error:
        raise Error(f"{error}; name a folder with --into") from None
    _remove(share) if remove else _install(share, force)
    if find_spec("PySide6") or remove:
        _update_databases(share)
