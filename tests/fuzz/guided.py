"""Runs a Python harness under atheris: guided.py MODULE CORPUS [libFuzzer's options]."""

import importlib
import sys
from pathlib import Path

import atheris

harness = importlib.import_module(sys.argv.pop(1))
for name, module in list(sys.modules.items()):
    if name.startswith("c2sr."):
        for value in list(vars(module).values()):
            members = vars(value).values() if isinstance(value, type) else [value]
            for member in members:
                function = getattr(member, "fget", None) or getattr(member, "__func__", member)
                if getattr(function, "__module__", None) == name and hasattr(function, "__code__"):
                    atheris.instrument_func(function)
for number, seed in enumerate(harness.seeds()):
    Path(sys.argv[1], f"seed-{number}").write_bytes(seed)
atheris.Setup(sys.argv, harness.check, custom_mutator=harness.mutate)
atheris.Fuzz()
