"""What the build installs beside the Python: the runtime, the helper programs and resources/."""

import os
from importlib.util import find_spec

from c2sr.errors import Error


def built(name: str) -> str:
    """The path of a built file. In an editable install it is not beside this module."""
    binding = find_spec("c2sr._native._ring")
    if binding is None or binding.origin is None:
        raise Error("c2sr's native parts are not built; run ./packaging/run, or pip install the project")
    return os.path.join(os.path.dirname(binding.origin), name)
