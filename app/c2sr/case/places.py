"""Where a trace's case lies: beside it, or in the analyst's own data if that folder is read-only."""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile

from c2sr.caches import data_folder
from c2sr.case import database
from c2sr.errors import Error
from c2sr.trace.format import CHUNK_BYTES
from c2sr.trace.reader import Trace

ENDING, ATTEMPTS = ".case", "attempts"
KEPT_TRACE = re.compile(rf"{ATTEMPTS}/[0-9]{{1,18}}-[0-9]{{1,18}}\.c2sr")
_DIGITS, _NAME_BYTES = 12, 200


def folder_name(trace_name: str, sha256: str) -> str:
    return f"{os.fsdecode(os.fsencode(os.path.basename(trace_name))[:_NAME_BYTES])}.{sha256[:_DIGITS]}{ENDING}"


def kept_traces(folder: str) -> list[str]:
    """Relative to the case's folder. Links are not followed: somebody else may have made the case."""
    if os.path.islink(inner := os.path.join(folder, ATTEMPTS)) or not os.path.isdir(inner):
        return []
    names = (f"{ATTEMPTS}/{entry.name}" for entry in os.scandir(inner) if entry.is_file(follow_symlinks=False))
    return sorted(filter(KEPT_TRACE.fullmatch, names))


def _cases_in(folder: str) -> list[str]:
    try:
        return sorted(os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(ENDING))
    except OSError:
        return []


def _is_start_of(trace: Trace, size: object, sha256: object) -> bool:
    if not isinstance(size, int) or size >= trace.size:
        return False
    digest = hashlib.sha256()
    for offset in range(0, size, CHUNK_BYTES):
        digest.update(trace.read(offset, min(CHUNK_BYTES, size - offset)))
    return digest.hexdigest() == sha256


class Places:
    def __init__(self, trace: Trace) -> None:
        self._trace, self.beside = trace, os.path.dirname(os.path.realpath(trace.name))

    def _candidates(self) -> list[str]:
        """The analyst's own come first: one is only made there as a copy of a case that cannot be written."""
        with contextlib.suppress(OSError):
            return _cases_in(data_folder("cases", make=False)) + _cases_in(self.beside)
        return _cases_in(self.beside)

    def find(self) -> str | None:
        """By the trace's hash, whatever either has been renamed to. A trace that was still growing keeps its case."""
        if not (candidates := self._candidates()):
            return None
        trace, name = self._trace, os.path.basename(os.path.realpath(self._trace.name))
        for folder in candidates:
            if folder.endswith(f".{trace.sha256[:_DIGITS]}{ENDING}"):
                with database.transaction(folder) as stored:
                    facts = stored.facts()
                if trace.sha256 not in (facts.get("sha256"), facts.get("first_sha256")):
                    raise Error(f"the case in {folder} belongs to another trace")
                return folder
        for folder in candidates:
            with contextlib.suppress(Error):
                with database.transaction(folder) as stored:
                    facts = stored.facts()
                grown = facts.get("growing") and facts.get("name") == name
                if facts.get("sha256") == trace.sha256 or (
                    grown and _is_start_of(trace, facts["bytes"], facts["sha256"])
                ):
                    return folder
        return None

    def _facts(self) -> dict[str, object]:
        trace, name = self._trace, os.path.basename(os.path.realpath(self._trace.name))
        return {"sha256": trace.sha256, "bytes": trace.size, "name": name, "growing": trace.file.open_ended}

    def _make(self, parent: str, original: str | None) -> str:
        """All or nothing. Of two processes that try at once, one makes it and both use it."""
        folder = os.path.join(parent, folder_name(os.path.realpath(self._trace.name), self._trace.sha256))
        draft = tempfile.mkdtemp(prefix=".c2sr-", dir=parent)
        try:
            if original:
                os.mkdir(os.path.join(draft, ATTEMPTS), 0o700)
                with database.transaction(original):
                    for name in (database.FILE_NAME, *kept_traces(original)):
                        shutil.copyfile(os.path.join(original, name), os.path.join(draft, name))
            else:
                database.create(draft)
            with database.transaction(draft, write=True) as stored:
                if original:
                    stored.log(f"copied the case from {original}, which cannot be written")
                else:
                    stored.set_facts(first_sha256=self._trace.sha256, **self._facts())
                    stored.log(f"began the case of the trace with the SHA-256 {self._trace.sha256}")
            try:
                os.rename(draft, folder)
            except OSError:
                if not os.path.isfile(os.path.join(folder, database.FILE_NAME)):
                    raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return folder

    def writable(self) -> str:
        """Makes the case if there is none. Raises Error if it can be kept nowhere."""
        found = self.find()
        if found and all(os.access(path, os.W_OK) for path in (found, os.path.join(found, database.FILE_NAME))):
            self._follow_growth(found)
            return found
        with contextlib.suppress(OSError):
            if not found:
                return self._make(self.beside, None)
        try:
            return self._make(data_folder("cases", make=True), found)
        except OSError as error:
            why = error.strerror or error
            raise Error(f"a case can be kept neither in {self.beside} nor in $XDG_DATA_HOME: {why}") from None

    def _follow_growth(self, folder: str) -> None:
        with database.transaction(folder, write=True) as stored:
            if isinstance(size := stored.facts()["bytes"], int) and size < self._trace.size:
                stored.set_facts(**self._facts())
                stored.log(f"the trace had grown to {self._trace.size:,} bytes, with the SHA-256 {self._trace.sha256}")
