import gc
import shutil
import signal
from dataclasses import replace

import pytest
from hypothesis import settings

import c2sr
from incidents import CACHED, Recording

settings.register_profile("quick", max_examples=100, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# A shell starts a background job with these ignored, and the programs that the tests signal would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)

gc.set_threshold(20_000, 1, 4)  # as in the window: a model is many objects that all stay alive


def pytest_collection_finish():
    """So that full collections need not look at all the modules and tests."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """The commands that the tests start have no HOME, and so no cache. Only a `Recording` is given one."""
    CACHED["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("chunks"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("settings")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def recorded_demo(tmp_path_factory):
    return c2sr.record_demo(tmp_path_factory.mktemp("demo"))


@pytest.fixture
def demo(recorded_demo, tmp_path):
    """A copy, which has no case."""
    return replace(recorded_demo, path=shutil.copy(recorded_demo.path, tmp_path / "demo.c2sr"))


@pytest.fixture
def work(tmp_path):
    """The folder that `record` runs in."""
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def record(tmp_path):
    return lambda command, **options: Recording(tmp_path, command, **options)
