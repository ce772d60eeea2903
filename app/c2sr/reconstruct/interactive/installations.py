"""A debugger's modules, from this machine's installation of an interpreter. The recording chooses only the version."""

import os
import shutil
import subprocess
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.reconstruct.interactive.tools import PATH

_PATIENCE_SECONDS = 30
# Each prints the full version, and then every module's name below the library with its file.
_PYTHON = """
import sys
sys.modules["readline"] = None
import pdb, ast, os, shlex, tokenize, unicodedata, warnings
print("%d.%d.%d" % sys.version_info[:3])
paths = {getattr(module, "__file__", None) or "" for module in list(sys.modules.values())}
paths |= {os.path.join(os.path.dirname(pdb.__file__), *name.split(".")) + ".py" for name in sys.modules}
for path in filter(os.path.isfile, paths):
    print(os.path.relpath(path, max((each for each in sys.path if path.startswith(each + "/")), key=len)), path)
"""
_PERL = r"""
printf "%vd\n", $^V;
require $_ for qw(feature.pm Config.pm Config_heavy.pl Carp.pm Cwd.pm IO/Handle.pm IO/File.pm Term/ReadLine.pm
    overload.pm B.pm Scalar/Util.pm dumpvar.pl meta_notation.pm mro.pm vars.pm);
($INC{"perl5db.pl"}) = grep { -f } map { "$_/perl5db.pl" } @INC or exit 1;
print "$_ $INC{$_}\n" for keys %INC;
m{.*/(auto/.*)} and print "$1 $_\n" for @DynaLoader::dl_shared_objects;
"""


class Installation(NamedTuple):
    program: str
    version: str
    modules: dict[bytes, bytes]  # their contents, by their names below the library


def _ask(program: str, options: list[str], version: str) -> Installation | None:
    env = {name: value for name, value in os.environ.items() if not name.startswith("PERL")}
    try:
        done = subprocess.run(
            [program, *options], input=b"", capture_output=True, cwd="/", env=env, timeout=_PATIENCE_SECONDS, check=True
        )
        found, *lines = done.stdout.splitlines() or [b""]
        if not found.startswith(f"{version}.".encode()):
            return None
        modules = {}
        for name, _, path in (line.partition(b" ") for line in lines):
            with open(path, "rb") as file:
                modules[name] = file.read()
    except (OSError, subprocess.SubprocessError):
        return None
    return Installation(program, found.decode(), modules)


def find_installation(language: str, version: str) -> Installation:
    """Among the system's programs, and then on the analyst's PATH."""
    is_python = language == "python"
    if is_python and tuple(map(int, version.split("."))) < (3, 6):
        raise Error(f"the debugger needs Python 3.6 or later, and the recording has {version}")
    name, options = (f"python{version}", ["-ISBc", _PYTHON]) if is_python else ("perl", ["-e", _PERL])
    folders = filter(os.path.isabs, [*PATH.split(":"), *os.get_exec_path()])
    for program in dict.fromkeys(filter(None, (shutil.which(name, path=folder) for folder in folders))):
        if installation := _ask(program, options, version):
            return installation
    title = f"{language.capitalize()} {version}"
    raise Error(
        f"the recording ran {title}, and its debugger is taken from this machine, which has none of that version; "
        f"install {title} with its standard library, so that {name} is on your PATH"
    )
