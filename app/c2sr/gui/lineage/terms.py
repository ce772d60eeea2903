"""The choice of a query's linkage and budget. A change asks the question again."""

from functools import partial

from PySide6.QtWidgets import QMenu

from c2sr.gui.lineage.search import Search, Terms
from c2sr.gui.widgets.labels import drop_down, tooltip
from c2sr.lineage.values import LINKAGES
from c2sr.lineage.wording import MEANINGS, WEAK

_BUDGETS = {"10 s": (10, 10), "1 min": (60, 60), "5 min": (300, 300), "30 min": (1800, 2000)}  # seconds and runs
_AUTOMATIC = "Each linkage up to human, and only where the stricter ones find little"


class TermsChoice:
    def __init__(self, search: Search) -> None:
        self._search = search
        self.linkage = drop_down(self._offer_linkages, "How bytes are followed within a process")
        self.budget = drop_down(self._offer_budgets, "How long a query may take, and how often it may run programs")
        search.changed.connect(self._describe)
        self._describe()

    def _describe(self) -> None:
        linkage, seconds, runs = self._search.terms
        self.linkage.setText(f"Up to {linkage} ▾" if linkage else "Automatic ▾")
        self.budget.setText(next(f"{name} ▾" for name, budget in _BUDGETS.items() if budget == (seconds, runs)))

    def _add(self, menu: QMenu, text: str, terms: Terms, hint: str = "") -> None:
        action = menu.addAction(text, partial(self._search.ask_again, terms))
        action.setCheckable(True)
        action.setChecked(terms == self._search.terms)
        action.setToolTip(tooltip(hint))

    def _offer_linkages(self, menu: QMenu) -> None:
        menu.setToolTipsVisible(True)
        self._add(menu, "Automatic", self._search.terms._replace(linkage=None), _AUTOMATIC)
        for name in LINKAGES:
            text = f"Up to {name}" + " (weak)" * (name in WEAK)
            self._add(menu, text, self._search.terms._replace(linkage=name), f"{name}: {MEANINGS[name]}")

    def _offer_budgets(self, menu: QMenu) -> None:
        for name, (seconds, runs) in _BUDGETS.items():
            terms = self._search.terms._replace(seconds=seconds, runs=runs)
            self._add(menu, f"{name}, and {runs:,} runs in the sandbox", terms)
