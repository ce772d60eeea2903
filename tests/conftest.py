import pytest
from hypothesis import settings

from incidents import Recording

settings.register_profile("quick", max_examples=150, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def work(tmp_path):
    """The folder that `record` runs in."""
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def record(tmp_path):
    return lambda command, **options: Recording(tmp_path, command, **options)
