"""The menus that choose the scheme and add to it. What they list depends on the project."""

from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from facelab.core.landmarks.schemes import BUILT_IN, built_in_scheme
from facelab.core.workflows.annotation.scheme_additions import unlisted_points
from facelab.core.workflows.annotation.schemes import other_schemes
from facelab.gui.annotate.scheme_editor import SchemeEditor
from facelab.gui.annotate.session import Session
from facelab.gui.widgets import menu_text


def list_schemes(menu: QMenu, session: Session, editor: SchemeEditor) -> None:
    """Starts the menu with the built-in schemes and every one that the project has used, whenever it opens."""
    listed: list[QAction] = []
    end = menu.addSeparator()

    def refill() -> None:
        while listed:
            menu.removeAction(action := listed.pop())
            action.deleteLater()
        in_use, built_in = session.scheme, {name: built_in_scheme(name) for name in BUILT_IN}
        own = {} if any(each.text == in_use.text for each in built_in.values()) else {"": in_use}
        for source, scheme in (built_in | own | other_schemes(session.document.study)).items():
            name = source if source and source not in built_in else scheme.name
            text = f"{menu_text(name)} ({len(scheme.labels)} points)"
            listed.append(action := QAction(text, menu, checkable=True, checked=scheme.text == in_use.text))
            if scheme.text != in_use.text:
                action.triggered.connect(partial(lambda source, _=False: editor.use(source), source))
        menu.insertActions(end, listed)

    menu.aboutToShow.connect(refill)


def list_unlisted_points(menu: QMenu, session: Session, editor: SchemeEditor) -> None:
    """Fills the menu with the points that can join the scheme without a click, whenever it opens."""

    def refill() -> None:
        menu.clear()
        for label, name in unlisted_points(session.document.study).items():
            menu.addAction(menu_text(name), partial(editor.adopt, label))
        if menu.isEmpty():
            menu.addAction("The scheme has them all").setEnabled(False)

    menu.aboutToShow.connect(refill)
