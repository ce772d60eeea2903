"""How far the evidence can be trusted, and whether a sandbox can be had."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QStatusBar

from c2sr.gui import theme
from c2sr.gui.document import Document
from c2sr.gui.jobs import Jobs
from c2sr.gui.widgets.labels import ShortLabel, dye, link, tooltip
from c2sr.gui.widgets.panels import holding, row
from c2sr.sandbox.holder import sandbox_problem
from c2sr.text import count, decode
from c2sr.trace.entries import Derived
from c2sr.trace.verify import Verification, headline, meaning

_SEAL_HINT = (
    "Every frame matches the hash chain, up to the seal.",
    "The chain is not signed: to rule out a forgery, compare the SHA-256 with one noted earlier.",
)
_SIGNED_HINT = (
    "Anyone can sign with a key of their own: compare the fingerprint, or verify with the signer's public key."
)
_FINGERPRINT_CHARACTERS = 19
_DERIVED = {"slice": "sliced", "redact": "redacted"}


class StatusBar(QStatusBar):
    gaps_wanted = Signal()
    reload_wanted = Signal()
    verify_wanted = Signal()

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._sha256 = ""
        self._verified: Verification | None = None
        self.seal, self.counts = ShortLabel(), ShortLabel(colour=theme.MUTED)
        self.sandbox = ShortLabel("Checking the sandbox…", theme.MUTED)
        self.hash = link("", lambda: QGuiApplication.clipboard().setText(self._sha256))
        self.gaps = link("", self.gaps_wanted.emit, "List what could not be recorded")
        self.reload = link("Reload", self.reload_wanted.emit, "Read what has been written since (F5)")
        self.verify = link("Verify…", self.verify_wanted.emit, "Check every frame and stored file, and the signature")
        self.altered = ShortLabel("⚠ Altered by the analyst", theme.YELLOW)
        self.derived = ShortLabel(colour=theme.REDACTED)
        self._facts = holding(
            row(
                self.derived,
                self.altered,
                self.seal,
                self.reload,
                self.verify,
                self.hash,
                self.gaps,
                self.counts,
                gap=10,
            )
        )
        self.setSizeGripEnabled(False)
        self.addPermanentWidget(holding(row(self._facts, None, self.sandbox, margins=(10, 0, 10, 0), gap=16)), 1)
        self._facts.hide()
        jobs.start(self.sandbox, lambda _: sandbox_problem(), self._show_sandbox, self._show_sandbox)

    def show_document(self, document: Document, jobs: Jobs) -> None:
        """`jobs` are dropped when the trace is closed."""
        model, flaw = document.model, document.index.flaw
        self.seal.say(
            f"⚠ Not complete: {flaw}" if flaw else "✓ Sealed and intact", theme.YELLOW if flaw else theme.MUTED
        )
        self.seal.setToolTip(tooltip(self.seal.text()) if flaw else tooltip(*_SEAL_HINT))
        if not flaw and (signer := document.trace.file.signed_by):
            self.seal.say(f"✓ Sealed and intact · signed by unverified key {signer[:_FINGERPRINT_CHARACTERS]}…")
            self.seal.setToolTip(tooltip(_SEAL_HINT[0], f"The trace names the key {signer}.", _SIGNED_HINT))
        self.altered.setVisible(bool(model.header.altered))
        self.altered.setToolTip(tooltip(*model.header.altered.splitlines()))
        self._show_stages(document.trace.derivations)
        if model.header.imported and not document.trace.derivations:
            self.derived.say(f"Imported from {model.header.imported}")
            self.derived.setToolTip(tooltip(*(f"{decode(s.name)}: SHA-256 {s.sha256}" for s in document.sources[:20])))
            self.derived.show()
        self.reload.setVisible(document.trace.file.open_ended)
        known = "known " * bool(model.header.imported)
        self.gaps.setText(f"⚠ {count(len(model.gaps), 'gap')}" if model.gaps else f"no {known}gaps")
        dye(self.gaps, theme.YELLOW if model.gaps else theme.MUTED)
        counts = (
            count(len(model.events), "event"),
            count(len(model.processes), "process", "processes"),
            count(len(model.resources), "resource"),
        )
        self.counts.say(" · ".join(counts))
        self._show_no_hash("being worked out")
        jobs.start(self.hash, lambda job: document.sha256(job.progress), self._show_hash, self._show_no_hash)
        self._facts.show()

    def _show_stages(self, stages: list[Derived]) -> None:
        self.derived.setVisible(bool(stages))
        if stages:
            how = " and ".join(dict.fromkeys(_DERIVED.get(stage.operation, "derived") for stage in stages))
            self.derived.say(f"{how.capitalize()}, from {stages[-1].parent[:8]}…")
            self.derived.setToolTip(tooltip(*(f"From SHA-256 {stage.parent}: {stage.detail}" for stage in stages)))

    def show_nothing(self) -> None:
        self._show_no_hash("")
        self._facts.hide()

    def show_verification(self, result: Verification) -> None:
        """If it is of the very bytes that are open, and says more than opening them did."""
        self._verified = result
        if result.sha256 == self._sha256 and self.reload.isHidden() and (result.key or not result.ok):
            mark, colour = ("✓", theme.GREEN) if result.ok else ("✗", theme.RED)
            self.seal.say(f"{mark} {headline(result).capitalize()}", colour)
            self.seal.setToolTip(tooltip(f"Signature: {meaning(result)}"))

    def _show_no_hash(self, why: str) -> None:
        self._sha256 = ""
        self.hash.setText("SHA-256 …")
        self.hash.setToolTip(tooltip(why))
        self.hash.setEnabled(False)

    def _show_hash(self, sha256: str) -> None:
        self._sha256 = sha256
        self.hash.setText(f"SHA-256 {sha256[:8]}…{sha256[-8:]}")
        self.hash.setToolTip(tooltip(sha256, "Of the trace file. Click to copy it."))
        self.hash.setEnabled(True)
        if self._verified:
            self.show_verification(self._verified)

    def _show_sandbox(self, problem: str | None) -> None:
        if problem:
            self.sandbox.say(f"✗ No sandbox: {problem}", theme.RED)
        else:
            self.sandbox.say("Sandbox ready · no network", theme.MUTED)
