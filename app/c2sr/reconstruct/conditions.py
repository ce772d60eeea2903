"""The paper's two conditions in words, for the window and the terminal alike."""

from typing import NamedTuple

from c2sr.reconstruct import findings
from c2sr.reconstruct.results import Attempt, Verdict
from c2sr.text import duration


class Condition(NamedTuple):
    met: bool | None  # None if the attempt does not settle it
    text: str


def share(attempt: Attempt) -> str:
    percent = 100 * attempt.share
    return f"{percent:.0f}%" if percent >= 10 else f"{percent:.2g}%" if percent >= 0.001 else "under 0.001%"


def effort(attempt: Attempt) -> str:
    if attempt.verdict == Verdict.UNJUDGED:
        return f"It ran for {duration(attempt.duration_ns)}."
    reached = "" if attempt.time_to_end_ns is None else f", and reached SEND in {duration(attempt.time_to_end_ns)}"
    return f"It re-ran {share(attempt)} of the recorded calls{reached}."


def condition_1(attempt: Attempt, begin: str = "SBEGIN") -> Condition:
    """`begin` is what stood for SBEGIN."""
    kinds = {deviation.kind for deviation in attempt.deviations}
    if attempt.verdict == Verdict.UNJUDGED:
        return Condition(None, "Condition 1 was not tested: no call of the attempt was seen.")
    if not attempt.begin_reproduced:
        return Condition(False, f"Condition 1 is not met: {begin} was not reproduced.")
    if not attempt.end_reproduced:
        return Condition(False, f"Condition 1 is not met: {begin} was reproduced, but SEND was not.")
    if attempt.cause and attempt.cause.kind == findings.NOT_REPRODUCED:
        return Condition(False, f"Condition 1 is not met: {begin} and SEND were reproduced, but not in that order.")
    if findings.UNCONFIRMED in kinds:
        return Condition(None, "Condition 1 is not confirmed: only the target's own log says that it was met.")
    if findings.NO_SEND in kinds:
        return Condition(None, "Condition 1 was not really tested: you gave a command, but no SEND.")
    if attempt.altered:
        return Condition(None, f"Condition 1 held only for what you altered: {begin}, then SEND, were reproduced.")
    if findings.TOUCHED in kinds:
        return Condition(
            None, f"Condition 1 is not confirmed: SEND followed {begin}, but you could have brought it about."
        )
    return Condition(True, f"Condition 1 is met: {begin}, then SEND, were reproduced.")


def condition_2(attempt: Attempt) -> Condition:
    if attempt.altered:
        return Condition(False, "Condition 2 is not met: you altered what the program was given.")
    if attempt.verdict == Verdict.UNJUDGED:
        return Condition(None, "Condition 2 was not tested: nothing kept the program to recorded content.")
    if any(deviation.kind == findings.TOUCHED for deviation in attempt.deviations):
        return Condition(None, "Condition 2 is not confirmed: what you did in a debugger or the shell was not watched.")
    if not attempt.recorded_content_only:
        return Condition(False, "Condition 2 is not met: the recording does not cover all that was done.")
    excepted = any(note.kind != findings.LEVEL for note in attempt.notes)
    used = "recorded content only" + ", apart from what the notes list" * excepted
    if not (attempt.begin_reproduced and attempt.end_reproduced):
        return Condition(None, f"Condition 2 held as far as the attempt got: {used}.")
    return Condition(True, f"Condition 2 is met: {used}.")
