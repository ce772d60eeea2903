"""The resource views' commands."""

from functools import partial

from PySide6.QtWidgets import QApplication, QWidget

from c2sr.gui.commands import Command, Menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.resource.content import ContentPanel
from c2sr.gui.resource.follow import FollowView
from c2sr.gui.resource.keeping import KeepBar
from c2sr.model.entities import Kind


def resource_commands(investigation: Investigation, content: ContentPanel, follow: FollowView) -> list[Command]:
    def keeper() -> KeepBar:
        focus = QApplication.focusWidget()
        return follow.keep if focus and follow.isAncestorOf(focus) else content.keep

    def is_stream() -> bool:
        resource = investigation.selected_resource
        return resource is not None and resource.kind == Kind.SEQUENTIAL

    def has_tab(page: QWidget) -> bool:
        return content.tabs.isTabVisible(content.pages.indexOf(page))

    forms = {"&Text": content.text, "&Hex": content.hex, "&Decoded": content.decoded, "&Image": content.image}
    return [
        Command(
            Menu.FILE,
            30,
            "&Save the content…",
            lambda: keeper().save(),
            "Ctrl+S",
            "What the content panel shows, or the followed stream while that has the focus",
            lambda: keeper().save_link.isEnabled(),
        ),
        Command(Menu.GO, 60, "Follow s&tream", investigation.stream_wanted.emit, "Ctrl+Shift+T", enabled=is_stream),
        *(
            Command(
                Menu.VIEW, 60, text, partial(content.show_page, page), enabled=partial(has_tab, page), submenu="Content"
            )
            for text, page in (forms | {"Di&ff between versions": content.diff}).items()
        ),
    ]
