"""A script under its interpreter's own debugger."""

import json
import shutil
import time

import pytest

import c2sr as api
from c2sr import Error, Interaction
from c2sr.reconstruct.interactive.installations import find_installation
from incidents import ENV, PYTHON, Recording, Site, c2sr, kinds

PYTHON_SCRIPT = """\
import os, random, sys, time
def shout(word):
    return word.upper()
name = sys.stdin.readline().strip()
greeting = shout(name)
print(greeting, time.time(), random.random(), hash(name), sys.argv, sys.path, dict(os.environ), sorted(sys.modules))
print("done", file=sys.stderr)
with open("out", "w") as out:
    print(greeting, out.fileno(), file=out)
"""
PERL_SCRIPT = """\
use strict; use warnings;
sub shout { my $word = shift;
    return uc $word }
chomp(my $name = <STDIN>);
my $greeting = shout($name);
print "$greeting ", time, " ", rand, " $0 @ARGV @INC ", map({ "$_=$ENV{$_} " } sort keys %ENV), "\\n";
warn "done\\n";
open my $out, ">", "out"; print $out $greeting, fileno $out;
"""


def record(folder, command, script, **options):
    (work := folder / "work").mkdir()
    for name in ("job", "job.py"):
        (work / name).write_text(script)
        (work / name).chmod(0o755)
    recording = Recording(folder, command, stdin=b"ada\n", **options)
    shutil.rmtree(work)
    return recording


def debug(recording, *commands, pause=0, **options):
    """The result, and what the debugger's terminal showed."""
    terminals = []

    def on_terminal(terminal):
        terminals.append(terminal)
        terminal.read()
        time.sleep(pause)
        terminal.type("".join(f"{command}\n" for command in commands).encode() + b"\x04")

    options = {"attempts": 1, "case": False, "interaction": Interaction(debugger=True), **options}
    result = api.Trace(recording.path).reconstruct(on_terminal=on_terminal, **options)
    return result, terminals[0].transcript.decode()


def assert_as_recorded(result, recording):
    assert [deviation.kind for deviation in result.deviations] == ["touched"], result.deviations
    assert result.verdict == "deviated" and not result.deciding.recorded_content_only
    assert (result.stdout, result.stderr) == (recording.stdout, recording.stderr)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    env = {**ENV, "PYTHONPATH": "/srv/modules.test"}
    return record(tmp_path_factory.mktemp("python"), [PYTHON, "job", "one"], PYTHON_SCRIPT, env=env)


@pytest.fixture(scope="module")
def perl(tmp_path_factory):
    return record(tmp_path_factory.mktemp("perl"), ["perl", "job", "one"], PERL_SCRIPT, env={**ENV, "PERL5OPT": "-w"})


def test_pdb_steps_through_a_script_that_gets_what_was_recorded(python):
    commands = "b shout", "c", "p word * 2", "where", "list", "r", "n", "p time.time(), random.SystemRandom().random()"
    result, shown = debug(python, *commands, "ll", "help c", "p 1 / 0", "run", "interact", "c", timeout=1, pause=1.5)
    assert shown.startswith(f"> {python.name('job')}(1)<module>()") and "'adaada'" in shown and "->'ADA'" in shown
    assert "ZeroDivisionError" in shown and "start another attempt" in shown
    assert_as_recorded(result, python)
    assert any("this machine's Python 3." in note.message for note in result.deciding.notes)
    assert "made-up" not in kinds(result.deciding.notes) and result.deciding.share < 1.1


def test_perls_debugger_steps_through_a_script_that_gets_what_was_recorded(perl):
    result, shown = debug(perl, "b 3", "c", "p $word x 2", "x [time]", "T", "l", "y", "R", "n", "c")
    assert shown.startswith("main::(job:4):") and "adaada" in shown and "main::shout('ada') called" in shown
    assert_as_recorded(result, perl)
    assert any("this machine's Perl 5." in note.message for note in result.deciding.notes)


@pytest.mark.parametrize(
    "command, first_line",
    [
        ([PYTHON, "-m", "job", "one"], ""),
        ([PYTHON, "-uB", "-W", "ignore", "-c", PYTHON_SCRIPT, "-E"], ""),
        ([PYTHON, "-X", "utf8", "-IS", "job"], ""),
        (["./job", "one"], f"#!{PYTHON} -Es"),
        (["./job"], "#!/usr/bin/env python3"),
        (["./job"], "#!/usr/bin/env perl"),
        (["./job"], "#!/usr/bin/perl -wT"),
        (["perl", "-e", PERL_SCRIPT], "# perl"),
    ],
    ids=["module", "text", "isolated", "flags", "env", "env-perl", "taint", "perl-text"],
)
def test_a_script_is_debugged_however_it_was_started(tmp_path, command, first_line):
    is_perl = "perl" in first_line
    recording = record(tmp_path, command, f"{first_line}\n{PERL_SCRIPT if is_perl else PYTHON_SCRIPT}")
    steps = ("b shout", "c", "n", "p $word x 2") if is_perl else ("n", "n", "n", "n", "p name * 2")
    result, shown = debug(recording, *steps, "c")
    assert "adaada" in shown
    assert_as_recorded(result, recording)


def test_a_script_within_a_recording_talks_to_its_recorded_peer(tmp_path):
    script = "import socket, sys\nlink = socket.create_connection(('127.0.0.1', int(sys.argv[1])))\n"
    script += "link.sendall(b'GET /a HTTP/1.0\\r\\n\\r\\n')\npage = link.makefile('rb').read()\nprint(page[-6:])\n"
    with Site({"/a": b"secret"}) as site:
        recording = record(tmp_path, f"echo before; {PYTHON} job {site.port}; echo after", script)
    begin = next(event for event in recording.events("execve") if event.image.name == "python3")
    end = recording.events("write", holding=b"b'secret'")[0]
    result, shown = debug(recording, "b 5", "c", "p page[-6:] * 2", "c", begin=begin.id, end=end.id, attempts=5)
    assert "secretsecret" in shown and result.stdout == b"b'secret'\n" and kinds(result.deviations) == {"touched"}
    with pytest.raises(Error, match=r"for Python and Perl scripts, and this scene's command runs .*sh"):
        debug(recording)


def test_what_the_analyst_changes_is_matched_as_the_scripts(python):
    result, _ = debug(python, "b 6", "c", "!greeting = 'EVE'", "!os.mkdir('mine')", "c")
    assert result.stdout.startswith(b"EVE ")
    assert {"stdout", python.name("out"), python.name("mine")} <= {each.resource for each in result.deviations}


def test_the_script_imports_its_own_module_where_the_debugger_has_one_of_that_name(tmp_path):
    script = "import cmd\nprint(cmd.WHOSE)\n"
    recording = record(tmp_path, f"echo 'WHOSE = 7' > cmd.py; {PYTHON} -B job", script)
    begin = next(event for event in recording.events("execve") if event.image.name == "python3")
    result, shown = debug(recording, "n", "p cmd.WHOSE * 111", "c", begin=begin.id, end=begin.process.exit.id)
    assert "777" in shown
    assert_as_recorded(result, recording)


def test_the_debuggers_files_cannot_be_changed(python):
    _, shown = debug(python, "p open('/.c2sr/debugger/lib/pdb.py', 'a')", "q")
    assert "Read-only file system" in shown


@pytest.mark.parametrize("language, commands", [("python", ["n", "q"]), ("python", []), ("perl", ["q"]), ("perl", [])])
def test_quitting_ends_the_attempt_and_the_script_does_no_more(request, language, commands):
    result, _ = debug(request.getfixturevalue(language), *commands)
    assert result.verdict == "failed" and "the analyst quit the debugger" in result.deciding.cause.message
    assert result.stdout == result.stderr == b""


def test_the_debuggers_marks_hide_nothing_in_an_ordinary_attempt(python):
    script = "import os; os.access('/.c2sr/debugger/enter', 0); os.access('/etc/absent.test', 0)"
    result = api.Trace(python.path).reconstruct(command=[PYTHON, "-c", script], attempts=1, case=False)
    assert "/etc/absent.test" in {each.resource for each in result.deviations}


def test_commands_are_piped_in_and_the_attempt_is_not_repeated_without_them(perl):
    env = {**ENV, "HOME": str(perl.path.parent)}
    words = "reconstruct", perl.path
    done = c2sr(*words, "--debugger", "--attempts=1", "--json", stdin=b"n\np $name x 2\nc\n", env=env)
    assert done.returncode == 3 and b"adaada" in done.stderr and json.loads(done.stdout)["verdict"] == "deviated"
    again = c2sr(*words, "--again=1", env=env)
    assert again.returncode and not again.stdout and b"ran under the script's debugger" in again.stderr


def test_what_cannot_be_debugged_is_refused():
    for language, version in (("python", "3.99"), ("perl", "5.2")):
        with pytest.raises(Error, match=f"ran {language.capitalize()} {version}.* none of that version"):
            find_installation(language, version)
    with pytest.raises(Error, match="not under both"):
        Interaction(debugger=True, under=["strace"])
    with pytest.raises(Error, match="cannot have a terminal too"):
        Interaction(debugger=True, terminal=True)
