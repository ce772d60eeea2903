"""Records Firefox on ten HTTPS sites, one of which leads to a harmless download."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from c2sr.demo.browser import pages
from c2sr.demo.servers import NAME_SERVER
from c2sr.errors import Error
from c2sr.sandbox.holder import DEVICES
from c2sr.text import decode
from c2sr.trace.frames import Progress

_SEARCH = "/usr/bin:/bin"
_POLL_SECONDS = 0.05
_HOSTS_FILES = ("alternatives", "firefox-esr", "fonts", "ld.so.cache", "localtime", "mime.types")
_MADE_FILES = {
    "resolv.conf": f"nameserver {NAME_SERVER}\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "hosts": "127.0.0.1 localhost demo\n",
    "passwd": "demo:x:1000:1000::/nonexistent:/bin/sh\n",
    "group": "demo:x:1000:\n",
}


def _sandbox(bubblewrap: str, etc: Path, writable: list[str]) -> list[str]:
    """A network, /etc, /run and /tmp of its own. The rest of the machine is read-only."""
    words = [bubblewrap, "--unshare-all", "--die-with-parent", "--new-session", "--hostname", "demo"]
    words += ["--uid", "1000", "--gid", "1000", "--cap-add", "CAP_NET_BIND_SERVICE", "--ro-bind", "/", "/"]
    words += ["--tmpfs", "/dev", "--dir", "/dev/shm", "--proc", "/proc", "--tmpfs", "/run", "--tmpfs", "/tmp"]
    # With --dev, bubblewrap would make a second user namespace, in which the sites could not have their ports.
    mounts = [("--dev-bind", f"/dev/{decode(name)}") for name in DEVICES]
    mounts += [("--ro-bind-try", f"/etc/{name}") for name in _HOSTS_FILES]
    mounts += [("--ro-bind", folder) for folder in (sys.prefix, str(Path(__file__).parents[2]))]
    mounts += [("--bind", folder) for folder in writable]
    return [*words, "--bind", str(etc), "/etc", *(word for how, path in mounts for word in (how, path, path))]


def _run(words: list[str], progress: Progress) -> None:
    with tempfile.TemporaryFile() as said:
        env = {"LANG": "C.UTF-8"}
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=said, stderr=said, env=env, cwd="/") as session:
            try:
                while session.poll() is None:
                    progress(0)
                    time.sleep(_POLL_SECONDS)
            finally:
                session.kill()
        if session.returncode:
            said.seek(0)
            raise Error(f"the browser demo could not be recorded: {decode(said.read()).strip()[-1000:]}")


def record_browser(path: str, tabs: int = len(pages.SITES), progress: Progress = lambda _: None) -> str:
    """Returns the SHA-256 of the download, as the site served it."""
    firefox, bubblewrap = shutil.which("firefox-esr", path=_SEARCH), shutil.which("bwrap")
    if not (firefox and bubblewrap):
        raise Error("the browser demo needs Debian's firefox-esr and bubblewrap (apt install firefox-esr bubblewrap)")
    folder = os.path.dirname(os.path.realpath(path))
    with (
        tempfile.TemporaryDirectory(prefix="demo-") as home,
        tempfile.TemporaryDirectory(prefix=".demo-", dir=folder) as scratch,
    ):
        etc = Path(scratch, "etc")
        etc.mkdir()
        for name, text in _MADE_FILES.items():
            (etc / name).write_text(text)
        Path(scratch, pages.DOWNLOAD).write_bytes(download := pages.new_download())
        session = [sys.executable, "-I", "-m", f"{__name__}.session", firefox, home, scratch, str(tabs)]
        _run([*_sandbox(bubblewrap, etc, [home, scratch]), *session], progress)
        os.rename(Path(scratch, pages.TRACE), path)
    return hashlib.sha256(download).hexdigest()
