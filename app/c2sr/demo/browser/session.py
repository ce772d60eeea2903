"""Records Firefox on the demo's sites. `c2sr.demo.browser` starts this inside private namespaces."""

import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from c2sr.demo.browser import pages
from c2sr.demo.browser.sites import Sites
from c2sr.errors import Error
from c2sr.reconstruct.authority import Authority
from c2sr.record.spawn import record_command

_PATIENCE_SECONDS = 100
_LINGER_SECONDS = 0.5
_AUTHORITY = Path("/etc/firefox/policies/demo-ca.pem")
_PREFERENCES = {
    "browser.shell.checkDefaultBrowser": False,
    "browser.preonboarding.enabled": False,
    "browser.aboutwelcome.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "termsofuse.bypassNotification": True,
}


def _furnish(home: Path, authority: bytes) -> None:
    for name in ("Downloads", "profile"):
        (home / name).mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (home / "profile/user.js").write_text("".join(lines))
    _AUTHORITY.parent.mkdir(parents=True)
    _AUTHORITY.write_bytes(authority)
    policies = {"Certificates": {"Install": [str(_AUTHORITY)]}}
    _AUTHORITY.with_name("policies.json").write_text(json.dumps({"policies": policies}))


def record(firefox: str, home: Path, scratch: Path, tabs: int) -> None:
    """`scratch` holds the file to be served, and gets the trace."""
    if socket.if_nameindex() != [(1, "lo")]:
        raise Error("the browser demo runs only in a network of its own")
    authority = Authority(time.time_ns(), time.time_ns(), "c2sr demo authority")
    download, names = (scratch / pages.DOWNLOAD).read_bytes(), pages.chosen_sites(tabs)
    sites, saved, stop = Sites(download), home / "Downloads" / pages.DOWNLOAD, threading.Event()
    _furnish(home, authority.pem)

    def is_over() -> bool:
        loaded = all((name, "/logo.svg") in sites.asked for name in names)
        return loaded and saved.exists() and saved.stat().st_size == len(download)

    def watch() -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not is_over() and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(_LINGER_SECONDS)
        stop.set()

    env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "LANG": "C.UTF-8", "MOZ_CRASHREPORTER_DISABLE": "1"}
    command = [firefox, "--headless", "--profile", "profile", *(f"https://{name}/" for name in names)]
    nothing = subprocess.DEVNULL
    with sites.serving(authority.leaf):
        threading.Thread(target=watch, daemon=True).start()
        record_command(
            command,
            scratch / pages.TRACE,
            cwd=home,
            env=env,
            stdin=nothing,
            stdout=nothing,
            stderr=nothing,
            enter_sandboxes=True,
            stop=stop,
        )
    if not is_over():
        raise Error(f"Firefox did not get through the demo's sites within {_PATIENCE_SECONDS} s")


if __name__ == "__main__":
    try:
        record(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
    except (Error, OSError) as error:
        sys.exit(str(error))
