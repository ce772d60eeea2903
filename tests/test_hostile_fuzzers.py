"""Keeps the harnesses in fuzz/ working without clang or atheris, and runs what they have found."""

import importlib
import random
import subprocess
from pathlib import Path

import pytest

FUZZ = Path(__file__).parent / "fuzz"


def found(name):
    return sorted((FUZZ / "found" / name).glob("*"))


@pytest.mark.parametrize("name", ["packing", "ring"])
def test_a_c_harness_under_the_sanitizers(name, tmp_path):
    flags = ["-g", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    # With the most random addresses that new kernels use, an old ASan cannot start a position-independent program.
    flags += ["-no-pie", "-I", FUZZ.parents[1] / "native/include"]
    subprocess.run(["gcc", *flags, "-o", tmp_path / name, FUZZ / f"{name}.c", FUZZ / "replay.c"], check=True)
    chance, inputs = random.Random(0), found(name)
    for number in range(300):
        # Small numbers get further into a parser than uniform ones.
        values = chance.choice([range(256), range(128), [0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 255]])
        inputs.append(tmp_path / str(number))
        inputs[-1].write_bytes(bytes(chance.choices(values, k=chance.randrange(2000))))
    # The leak checker needs ptrace, which containers often deny.
    options = {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run([tmp_path / name, *inputs], env=options, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"{len(inputs)}\n"), done.stderr


@pytest.mark.parametrize("name", ["traces", "collector", "strace"])
def test_a_python_harness(name, monkeypatch):
    monkeypatch.syspath_prepend(FUZZ)
    harness = importlib.import_module(name)
    for path in found(name):
        harness.check(path.read_bytes())
    seeds = list(harness.seeds())
    assert all(map(harness.check, seeds)), "a seed must get all the way through"
    # A new recording differs each time, and a test must not.
    for seed in [(FUZZ.parent / "traces/format-1.c2sr").read_bytes()] if name == "traces" else seeds:
        for number in range(3 if name == "strace" else 15):
            harness.check(harness.mutate(seed, 10**6, number))
