"""Builds the wheel by way of the sdist, and uses it and the recorder-only wheel, each in a venv of its own.

Nothing is downloaded. Each venv gets links to those packages of this one that its wheel declares, and to no others.
"""

import json
import re
import subprocess
import sys
import tarfile
import tempfile
import venv
import zipfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import recorder_wheel
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
_SOURCES = {
    "app/c2sr": "c2sr",
    "resources": "c2sr/_native/resources",
    "packaging/desktop": "c2sr/_native/packaging/desktop",
    "packaging/completion": "c2sr/_native/packaging/completion",
}
_BUILT = re.compile(r"c2sr/_native/(_\w+\.cpython-[\w-]+\.so|c2sr-[a-z]+(\.so)?)|c2sr-[^/]+\.dist-info/.+")
_WINDOW = """\
from c2sr.gui.app import prepare
app, window = prepare()
window.show()
app.processEvents()
assert not window.windowIcon().pixmap(32).isNull() and app.desktopFileName() == "c2sr"
window.close()
"""


def expect(holds: object, what: str) -> None:
    if not holds:
        sys.exit(f"check_wheel: {what}")


def run(*words: str | Path, status: int = 0, cwd: Path = ROOT, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(words, cwd=cwd, env=env, input="", capture_output=True, text=True, timeout=300)
    said = done.stdout + done.stderr
    expect(done.returncode == status and "Traceback" not in said, f"{words} exited with {done.returncode}:\n{said}")
    return said


def check_contents(wheel: Path, sdist: Path) -> None:
    wanted = {
        f"{place}/{file.relative_to(ROOT / source)}"
        for source, place in _SOURCES.items()
        for file in (ROOT / source).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if not _BUILT.fullmatch(name) and not name.endswith("/")}
        telling = [name for name in archive.namelist() if f"{ROOT}/app".encode() in archive.read(name)]
    expect(held == wanted, f"the wheel lacks {sorted(wanted - held)}, and should not hold {sorted(held - wanted)}")
    expect(not telling, f"{telling} name the checkout")
    with tarfile.open(sdist) as sources:
        stray = [name for name in sources.getnames() if re.search(r"/\.|__pycache__|\.c2sr|\.case\b|\.so$", name)]
    expect(not stray, f"the sdist should not hold {stray}")


def _link(requirements: Iterable[str], site: Path, extras: Iterable[str] = ()) -> None:
    for required in map(Requirement, requirements):
        if required.marker and not any(required.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            continue
        package = metadata.distribution(required.name)
        for top in {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(str(package.locate_file(top)))
        _link(package.requires or (), site, required.extras)


class Install:
    def __init__(self, wheel: Path, home: Path) -> None:
        self.home, self._bin = home, home / "venv/bin"
        self._env = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": str(home)}
        venv.create(home / "venv", symlinks=True)
        (self.site,) = home.glob("venv/lib/python*/site-packages")
        (folder,) = (each for each in zipfile.Path(wheel).iterdir() if each.name.endswith(".dist-info"))
        _link(re.findall(r"^Requires-Dist: (.+)", (folder / "METADATA").read_text(), re.MULTILINE), self.site)
        run(sys.executable, "-m", "pip", "--python", self._bin / "python", "install", "--no-index", wheel, cwd=home)
        places = json.loads(self.python("import c2sr, json, sys; print(json.dumps([*c2sr.__path__, *sys.path]))"))
        expect(places[0] == str(self.site / "c2sr"), f"c2sr is imported from {places[0]}")
        expect(not any(Path(place).is_relative_to(ROOT) for place in places), f"the checkout is among {places}")

    def python(self, code: str) -> str:
        return run(self._bin / "python", "-c", code, cwd=self.home, env=self._env | {"QT_QPA_PLATFORM": "offscreen"})

    def c2sr(self, *words: str | Path, status: int = 0) -> str:
        return run(self._bin / "c2sr", *words, status=status, cwd=self.home, env=self._env)


def check_full(wheel: Path, home: Path) -> None:
    install = Install(wheel, home)
    expect("Not available" not in install.c2sr("--help"), "a command needs a package that is not declared")
    expect("CONSISTENT" in install.c2sr("demo", "--folder", "demo"), "the demo is not consistent")
    (trace,) = home.glob("demo/*.c2sr")
    install.c2sr("report", trace, "-o", "report.pdf")
    expect((home / "report.pdf").read_bytes().startswith(b"%PDF"), "the report is no PDF")
    install.c2sr("record", "-o", "date.c2sr", "--", "date")
    expect("CONSISTENT" in install.c2sr("reconstruct", "date.c2sr"), "`date` is not consistent")
    install.python(_WINDOW)
    install.c2sr("integrate")
    entry = (home / ".local/share/applications/c2sr.desktop").read_text()
    expect(f"{home}/venv/bin/c2sr" in entry, "the desktop entry starts another c2sr")


def check_recorder(wheel: Path, home: Path) -> None:
    install = Install(recorder_wheel.make(wheel, home.parent / "recorder"), home)
    heavy = [name for name in ("PySide6", "weasyprint", "pyarrow") if (install.site / name).exists()]
    expect(not heavy, f"the recorder needs {heavy}")
    expect("Run COMMAND and record it" in install.c2sr("--help"), "--help does not list `record`")
    install.c2sr("record", "-o", "date.c2sr", "--", "date")
    install.c2sr("service", "run", "--folder", ".", "--", "true")
    install.c2sr("verify", "date.c2sr")
    install.c2sr("triage", "date.c2sr")
    expect(re.search(r"ok +reconstruction", install.c2sr("doctor")), "`doctor` does not reconstruct")
    for words, missing in (["date.c2sr"], "PySide6"), (["report", "date.c2sr", "-o", "report.html"], "Python module"):
        said = install.c2sr(*words, status=2)
        expect(missing in said and "the recorder alone" in said, f"{words} does not say what is missing: {said}")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="c2sr-wheel-") as temporary:
        folder = Path(temporary).resolve()
        run(sys.executable, "-P", "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
        (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
        check_contents(wheel, sdist)
        with ThreadPoolExecutor() as pool:
            for job in [pool.submit(check, wheel, folder / check.__name__) for check in (check_full, check_recorder)]:
                job.result()
    print(f"{wheel.name} and its recorder work outside the checkout")


if __name__ == "__main__":
    main()
