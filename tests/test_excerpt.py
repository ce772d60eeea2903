"""A model of some of a trace's events must hold no byte, and give no verdict, that the whole model would not."""

import random
import shutil

import numpy as np
import pytest

from c2sr.index.index import Index
from c2sr.reconstruct import casting, context
from c2sr.reconstruct.excerpt import model_of
from c2sr.reconstruct.scene import SceneOrder
from c2sr.reconstruct.search import reconstruct
from c2sr.syscalls.table import Family
from incidents import PYTHON, Recording, kinds

CHANGES = """
import os, random
rng = random.Random(1)
held = {name: open(name, "r+b", buffering=0) for name in "ab"}
for turn in range(150):
    name, deed, data = rng.choice("abc"), rng.randrange(7), rng.randbytes(rng.randrange(1, 60))
    if deed == 0:
        open("new", "wb").write(data)
        os.rename("new", name)
    elif deed in (1, 2):
        open(name, "wb" if deed == 1 else "ab").write(data)
    elif deed == 3 and name in held:
        os.pwrite(held[name].fileno(), data, rng.randrange(40))
    elif deed == 4 and name in held:
        os.pread(held[name].fileno(), 30, 0)
    else:
        open(name, "rb").read(rng.choice([5, 1000]))
"""


@pytest.fixture(scope="module")
def changes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("changes")
    (folder / "work").mkdir()
    for name in "abc":
        (folder / "work" / name).write_bytes(name.encode() * 50)
    return Recording(folder, [PYTHON, "-S", "-c", CHANGES])


@pytest.mark.parametrize("followed", [0, 1000])
def test_files_are_as_they_were_or_unknown(changes, followed, monkeypatch):
    monkeypatch.setattr(context, "MAX_FOLLOWED_CHANGES", followed)
    index, whole, known = Index(changes.trace), changes.model, 0
    first = whole.row_of(changes.events(resource="a")[0].id)
    for seed in range(12):
        rng = random.Random(seed)
        rows = [row for row in range(len(whole.events)) if row == 0 or (row >= first and rng.random() < 0.08)]
        part = model_of(index, np.array(rows))
        for theirs in (whole.events[row] for row in rows):
            ours = part.event(theirs.id)
            if theirs.family == Family.READ and theirs.node and theirs.node.history:
                assert ours.resource.name == theirs.resource.name
                was, staged = (event.node.history.at(event.id) for event in (theirs, ours))
                assert was.contradicts(0, staged) is None and all(end <= was.size for _, end in staged.known())
                assert not followed or ours.data.read() == theirs.data.read()
                known += staged.complete
    assert known > 20


def excerpted(recording, monkeypatch, begin, end):
    monkeypatch.setattr(casting, "WHOLE_RECORDS", 0)
    shutil.rmtree(recording.work)
    scene = casting.scene_in(recording.trace, SceneOrder(begin.id, end.id, None))
    assert len(scene.model.events) < len(recording.model.events) / 2
    return scene


def test_one_program_of_many_finds_what_the_others_left(record, monkeypatch):
    noise = "for i in 1 2 3 4 5 6 7 8; do date | cat >> log; done"
    recording = record(f"echo old > in; {noise}; printf new > t; mv t in; date +%N | cat in - > out; {noise}")
    write = recording.events(resource="out", holding=b"")[-1]
    scene = excerpted(recording, monkeypatch, write.image.event, write)
    assert [e.resource.name for e in scene.task if e.resource] == [
        e.resource.name for e in recording.model.events if e.image is write.image and e.resource
    ]
    attempt = reconstruct(scene).deciding
    assert attempt.verdict == "consistent" and 0 < attempt.share < 0.2


def test_a_gap_counts(record, monkeypatch):
    unseen = "import ctypes, os; c = ctypes.CDLL(None); q = c.msgget(0, 0o1600); c.msgsnd(q, b'1' * 9, 1, 0)"
    script = f"{unseen}; c.msgctl(q, 0, 0); open('out', 'w').write('x')"
    recording = record(f'for i in 1 2 3; do {PYTHON} -S -c "{script}"; done')
    write = recording.events("write", "out")[1]
    result = reconstruct(excerpted(recording, monkeypatch, write.image.event, write))
    assert result.verdict == "deviated" and kinds(result.deviations) == {"gap"}
    assert sum("the recording has a gap" in finding.message for finding in result.deviations) == 1
