"""The rules for a scene that runs free, with a shell under a browser's name."""

import shutil

import pytest

import c2sr
from incidents import ENV, Recording, kinds

DOWNLOAD = "test -r font; echo part > a.part; mv a.part b.part; echo rest >> b.part; mv b.part done; read line < page"


@pytest.fixture(scope="module")
def rerun(tmp_path_factory):
    folder = tmp_path_factory.mktemp("free")
    (folder / "work").mkdir()
    for name in ("font", "page"):
        (folder / "work" / name).write_text("text\n")
    shutil.copy("/bin/sh", browser := folder / "firefox")
    recording = Recording(folder, [browser, "-c", DOWNLOAD], env={**ENV, "DISPLAY": ":9"})
    end = [event for event in recording.events(resource="done") if event.source][-1]
    return lambda script: c2sr.Trace(recording.path).reconstruct(end=end.id, command=[str(browser), "-c", script])


def test_a_download_may_take_other_temporary_names_but_not_other_bytes(rerun):
    assert rerun("printf 'part\\nrest\\n' > c.part; mv c.part done").verdict == "deviated"
    assert rerun("echo part > c.part; mv c.part done").verdict == "failed"
    assert rerun("printf 'part\\nrest\\n' > c.part; mv c.part other").verdict == "failed"


def test_a_file_that_was_only_looked_at_is_refused_as_a_deviation(rerun):
    result = rerun(f"read line < font; {DOWNLOAD}")
    assert result.verdict == "deviated" and "unrecorded-access" in kinds(result.deviations)


def test_a_browser_that_had_a_display_runs_headless(rerun):
    result = rerun(f"echo $MOZ_HEADLESS; {DOWNLOAD}")
    assert result.stdout == b"1\n" and "MOZ_HEADLESS" in result.deciding.notes[0].message


def test_a_chore_is_not_given_as_the_cause(rerun):
    cause = rerun("echo chore > ../profile; exit 1").deciding.cause
    assert cause.kind == "not-reproduced"
