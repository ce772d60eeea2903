"""Windows without a display, and the recordings that they open."""

import itertools
import os
from types import SimpleNamespace

os.environ["QT_QPA_PLATFORM"] = "offscreen"

import pytest
from analyst import Analyst

from c2sr.gui import garbage, theme
from incidents import Recording, Site, compiled

_WINDOWS = itertools.count(1)
_WINDOWS_PER_COLLECTION = 12  # a full one takes longer than many a test


@pytest.fixture(scope="session")
def themed(qapp):
    theme.apply(qapp)


@pytest.fixture
def analyst(qtbot, themed, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("settings")))
    if next(_WINDOWS) % _WINDOWS_PER_COLLECTION == 0:
        garbage.let_go()
    garbage.keep_all()  # earlier windows must not be freed by this one's threads
    return Analyst(qtbot)


@pytest.fixture(scope="session")
def download(tmp_path_factory):
    """Two requests over one connection. The server is gone, and so is what was downloaded."""
    with Site({"/first": b"one", "/second": b"<b>two</b>"}) as site:
        script = f"sleep 0.05; curl -s {site.url}/first {site.url}/second -o first -o second; sleep 0.05; cat second"
        recording = Recording(tmp_path_factory.mktemp("download"), f"{script}; sleep 0.05; rm first second")
    recording.site = site
    return recording


@pytest.fixture(scope="session")
def ticket(tmp_path_factory):
    """A request made from the clock, and a command that reads the clock less often, so that TPA has work to do."""
    folder = tmp_path_factory.mktemp("ticket")
    program = compiled("ticket.c", folder)
    with Site({}) as site:
        recording = Recording(folder, [program, site.port, ".s.n.s.n.s"])
    return SimpleNamespace(
        path=recording.path,
        begin=recording.events("connect", site.resource)[0].id,
        end=recording.events("read", site.resource)[0].id,
        command=f"{program} {site.port} .s.s.s",
    )
