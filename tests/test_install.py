"""The desktop's files and the shells' completion, tried with real programs. packaging/check_wheel.py has the rest."""

import os
import pty
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress

import pytest

import c2sr as api
from c2sr import cli
from c2sr.cli.completion import print_completions
from incidents import ENV, c2sr


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    done = c2sr("integrate", "--into", folder := tmp_path_factory.mktemp("share"))
    assert (done.returncode, done.stderr) == (0, b"")
    return folder


def said(*words, share, **options):
    env = ENV | {"XDG_DATA_HOME": share, "XDG_DATA_DIRS": share, "HOME": share}
    return subprocess.run(words, env=env, capture_output=True, text=True, check=True, **options).stdout


def test_the_desktop_opens_traces_and_cases_whatever_their_names(share, demo, tmp_path):
    assert said("desktop-file-validate", share / "applications/c2sr.desktop", share=share) == ""
    api.Trace(demo.path).case.pack(packed := tmp_path / "packed.c2sr-case")
    for path, kind in ((demo.path, "application/x-c2sr-trace"), (packed, "application/x-c2sr-case")):
        for name in (path, shutil.copy(path, tmp_path / "nameless")):
            assert kind in said("gio", "info", "-a", "standard::content-type", name, share=share)
        assert "c2sr.desktop" in said("gio", "mime", kind, share=share).splitlines()[0]


def test_files_that_differ_need_force_and_all_can_be_removed(tmp_path):
    (own := tmp_path / "zsh/site-functions/_c2sr").parent.mkdir(parents=True)
    own.write_text("mine")
    refused = c2sr("integrate", "--into", tmp_path)
    assert refused.returncode == 2 and b"--force" in refused.stderr
    assert [(path, path.read_text()) for path in tmp_path.rglob("*c2sr*")] == [(own, "mine")]
    assert c2sr("integrate", "--into", tmp_path, "--force").returncode == 0 and own.read_text().startswith("#compdef")
    assert c2sr("integrate", "--into", tmp_path, "--remove").returncode == 0
    assert not list(tmp_path.rglob("*c2sr*"))


def test_every_command_and_its_options_are_offered(capsys):
    def offered(*words):
        assert print_completions(cli._c2sr, list(words)) == 0
        return {line.split("\t")[1] for line in capsys.readouterr().out.splitlines()}

    for name in cli._MODULES:
        options = {word for param in cli._c2sr.get_command(None, name).params for word in param.opts}
        assert name in offered(name[:2])
        assert {word for word in options if word.startswith("--")} <= offered(name, "--")


# What is typed, with a tab for the key, and the words that the command then gets.
TYPED = {
    "recon\tmy\t--proj\tnear\t": "reconstruct|my trace.c2sr|--projection|nearest|",
    "reconstruct --projection=ord\t": "reconstruct|--projection=order|",
}
SHELLS = {
    "bash": (["bash", "--norc", "-i"], "source $XDG_DATA_HOME/bash-completion/completions/c2sr"),
    "zsh": (["zsh", "-fi"], "fpath+=$XDG_DATA_HOME/zsh/site-functions; autoload compinit; compinit -uD"),
    "fish": (["fish", "-i"], "true"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_in_a_real_shell(shell, share, tmp_path):
    """This `c2sr` completes as the real one does, and otherwise notes its arguments."""
    real = os.path.join(sysconfig.get_path("scripts"), "c2sr")
    (tmp_path / "c2sr").write_text(
        f'#!/bin/sh\n[ "$1" != --complete ] || exec "{real}" "$@"\nprintf "%s|" "$@" >>got; echo >>got'
    )
    (tmp_path / "c2sr").chmod(0o700)
    (tmp_path / "my trace.c2sr").touch()
    (share / "fish/generated_completions").mkdir(exist_ok=True)  # or fish reads all the manual's pages
    words, prepare = SHELLS[shell]
    env = ENV | {"PATH": f"{tmp_path}:{ENV['PATH']}", "HOME": tmp_path, "XDG_DATA_HOME": share, "TERM": "dumb"}
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(["setsid", "--ctty", *words], cwd=tmp_path, env=env, **streams):
        os.close(terminal)
        with open(keyboard, "r+b", buffering=0) as keys, suppress(OSError):  # which a read is once the shell has gone
            keys.write("\n".join([prepare, *(f"c2sr {line}" for line in TYPED), "exit\n"]).encode())
            while keys.read(4096):
                pass
    assert (tmp_path / "got").read_text().splitlines() == list(TYPED.values())


def test_a_command_that_cannot_be_imported_is_listed_and_says_why(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "c2sr.cli.report", None)
    monkeypatch.setattr(sys, "argv", ["c2sr", "--help"])
    assert cli._run() == 0 and "Not available" in capsys.readouterr().out
    monkeypatch.setattr(sys, "argv", ["c2sr", "report", "t.c2sr", "-o", "r.pdf"])
    assert cli._run() == 2 and "c2sr.cli.report is not installed" in capsys.readouterr().err
