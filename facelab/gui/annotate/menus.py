"""Annotate's commands, each with its key, its place in the menu and perhaps a button."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QSettings, QSize, Qt
from PySide6.QtGui import QAction, QIcon
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QMenu, QToolBar, QToolButton

from facelab.gui.annotate.cover_layer import CoverLayer
from facelab.gui.annotate.landmark_view import Layer
from facelab.gui.annotate.scheme_menu import list_schemes, list_unlisted_points
from facelab.gui.annotate.sketch import Kind
from facelab.gui.annotate.template_layer import TemplateLayer
from facelab.gui.commands import Command
from facelab.gui.view.overlays import Shading
from facelab.gui.view.saving import save_picture
from facelab.gui.widgets import row, tooltip

if TYPE_CHECKING:
    from facelab.gui.annotate.workspace import AnnotateWorkspace

_VIEWS = (
    ("front", "From the front", "Front"),
    ("right", "Right profile", "Right"),
    ("left", "Left profile", "Left"),
    ("below", "From below", "Below"),
    ("right oblique", "Right three-quarter view", ""),
    ("left oblique", "Left three-quarter view", ""),
    ("above", "From above", ""),
)
_ADDITIONS = (
    (Kind.POINT, "I, Insert", "mdi6.map-marker-plus-outline"),
    (Kind.CURVE, "U", "mdi6.vector-curve"),
    (Kind.PATCH, "Shift+U", "mdi6.dots-grid"),
)
_ICON_SIZE = QSize(19, 19)
_LAYER_KEYS = {
    Layer.POINTS: "H",
    Layer.NAMES: "A",
    Layer.CURVES: "Shift+B",
    Layer.FIRST: "G",
    Layer.SECOND: "Shift+G",
    Layer.HELPERS: "B",
}


class Menus:
    def __init__(self, workspace: "AnnotateWorkspace") -> None:
        self._workspace = workspace
        self.toolbar = QToolBar()
        self.toolbar.setStyleSheet("QToolBar { spacing: 0 } QToolButton { padding: 3px 0 }")
        self.shading = QComboBox()
        self.shading.setToolTip(tooltip("Shading (T). With the movable light, Ctrl+drag moves it."))
        self._moving(workspace.menu.addMenu("Go to"))
        self._detecting(workspace.menu)
        self.point_actions = self._editing(workspace.menu)
        workspace.menu.addSeparator()
        self._viewing(workspace.menu.addMenu("View"))
        self._showing(workspace.menu.addMenu("Layers"))
        self.scheme_tools = self._schemes(workspace.menu.addMenu("Scheme"))

    def _add(self, menu: QMenu, command: Command, button: str | None = None) -> QAction:
        """`button` puts it on the toolbar, with that text beside its icon."""
        action = self._workspace.add_command(command, menu)
        if button is not None:
            widget = _tool_button(command.text, action.icon(), action.toolTip())
            widget.setText(button)
            styles = Qt.ToolButtonStyle
            widget.setToolButtonStyle(styles.ToolButtonTextBesideIcon if button else styles.ToolButtonIconOnly)
            widget.setCheckable(action.isCheckable())
            widget.setChecked(action.isChecked())
            widget.clicked.connect(action.trigger)
            action.toggled.connect(widget.setChecked)
            self.toolbar.addWidget(widget)
        return action

    def _option(
        self, menu: QMenu, text: str, apply: Callable[[bool], object], keys: str, default: bool, icon: str = ""
    ) -> None:
        """A switch that is remembered."""

        def remember(on: bool) -> None:
            QSettings().setValue(f"annotate/{text}", on)
            apply(on)

        on = bool(QSettings().value(f"annotate/{text}", default, bool))
        apply(on)
        self._add(menu, Command(text, remember, keys, icon, checked=on), "" if icon else None)

    def _moving(self, menu: QMenu) -> None:
        space, add = self._workspace, partial(self._add, menu)
        add(Command("Previous scan", lambda: space.step_scan(-1), "K, PgUp", "mdi6.chevron-left"), "")
        add(Command("Next scan", lambda: space.step_scan(1), "J, PgDown", "mdi6.chevron-right"), "")
        add(Command("Next unfinished scan", space.next_unfinished, "N", "mdi6.chevron-double-right"), "")
        confirm = add(Command("Confirm this scan and open the next", space.confirm_scan, "C", "mdi6.check-all"), "")
        confirm.setAutoRepeat(False)  # a key that is held down would confirm scans that nobody saw
        add(Command("Least certain point in the project", space.next_doubtful, "Q", "mdi6.help-circle-outline"), "")
        add(Command("Next point", lambda: space.step_point(1), "Space"))
        add(Command("Previous point", lambda: space.step_point(-1), "Shift+Space"))
        self.toolbar.addSeparator()

    def _detecting(self, menu: QMenu) -> None:
        editor, add = self._workspace.editor, partial(self._add, menu)
        tip = "Propose this scan's points. Those that you placed stay, and guide the rest"
        add(Command("Detect on this scan", editor.detect, "D", "mdi6.auto-fix", tip), "Detect")
        add(
            Command("Detect on all scans", editor.detect_all, "Shift+D", tip="Detect on all scans, in the background"),
            "Detect all",
        )
        self.toolbar.addSeparator()
        menu.addSeparator()

    def _editing(self, menu: QMenu) -> list[QAction]:
        space, editor, add = self._workspace, self._workspace.editor, partial(self._add, menu)
        confirm, confirm_all = (space.unless_typing(run) for run in (space.confirm, editor.confirm_all))
        actions = [
            add(Command("Confirm", confirm, "Return, Enter", "mdi6.check", "Accept the proposed point")),
            add(Command("Skip", editor.skip, "S", "mdi6.debug-step-over", "This point cannot be placed on this scan")),
            add(Command("Lock", editor.toggle_lock, "L", "mdi6.lock-outline", "Lock or unlock this point")),
            add(
                Command(
                    "Clear",
                    space.clear,
                    "Del, Backspace",
                    "mdi6.close",
                    "Unplace the point, or reset it to its proposal",
                )
            ),
        ]
        menu.addSeparator()
        add(Command("Confirm all points", confirm_all, "Shift+Return, Shift+Enter"))
        add(Command("Lock or unlock all points", editor.toggle_all_locks, "Shift+L"))
        add(Command("Clear all points", editor.clear_all))
        add(Command("Reset boundary and split points", editor.reset_helpers))
        return actions

    def _viewing(self, menu: QMenu) -> None:
        space, view, add = self._workspace, self._workspace.view, partial(self._add, menu)
        for key, (viewpoint, text, button) in enumerate(_VIEWS, 1):
            add(Command(text, partial(view.look_from, viewpoint), str(key)), button or None)
        add(Command("Turn to the current point", space.turn_to_point, "V"))
        self._option(menu, "Turn to each point by itself", space.set_turning, "Shift+V", False)
        menu.addSeparator()
        self.toolbar.addSeparator()
        self._option(menu, "Orthographic", view.set_orthographic, "O", False, "mdi6.cube-outline")
        self._option(menu, "Magnifier", view.magnifier.set_enabled, "M", False, "mdi6.magnify")
        self.shading.addItems(list(Shading))
        self.shading.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.shading.currentTextChanged.connect(lambda text: space.set_shading(Shading(text)))
        self.toolbar.addWidget(self.shading)
        add(
            Command(
                "Next shading",
                lambda: self.shading.setCurrentIndex((self.shading.currentIndex() + 1) % len(Shading)),
                "T",
            )
        )
        add(Command("Save picture…", partial(save_picture, space.document, view)))

    def _showing(self, menu: QMenu) -> None:
        view = self._workspace.view
        for layer, keys in _LAYER_KEYS.items():
            show = partial(view.show_layer, layer)
            if layer == Layer.POINTS:  # not remembered: a project that opened with no points would look empty
                self._add(menu, Command(layer, show, keys, checked=True))
            else:
                self._option(menu, layer, show, keys, layer in view.layers)
        self._template = TemplateLayer(self._workspace.session, view)
        tip = "The fitted template, coloured by how far the scan lies from the face model"
        self._add(menu, Command("Template", self._template.show, "Shift+T", tip=tip, checked=False))
        self._cover = CoverLayer(self._workspace.session, view)
        tip = "What is taken for a hand, a mask, glasses, hair or a beard, and so is not matched or measured"
        self._add(menu, Command("Not skin", self._cover.show, "Shift+H", tip=tip, checked=False))
        self._option(menu, "Expression preview", self._workspace.set_previewing, "P", True)
        self.toolbar.addWidget(_menu_button(menu, "Names, both geodesic layers, and what else is shown on the scan"))

    def _schemes(self, menu: QMenu) -> QHBoxLayout:
        """Returns the buttons that go under the list of points."""
        space, editor, add = self._workspace, self._workspace.scheme_editor, partial(self._add, menu)
        list_schemes(menu, space.session, editor)
        adding = menu.addMenu("Add")
        for kind, keys, icon in _ADDITIONS:
            self._add(adding, Command(f"New {kind}", partial(editor.start, kind), keys, icon))
        list_unlisted_points(adding.addMenu("Built-in or imported point"), space.session, editor)
        edits = [
            add(
                Command(
                    "Edit the selected point…", editor.edit, "E", "mdi6.pencil-outline", "Rename, define or pair it"
                )
            ),
            add(Command("Move it up the order", partial(editor.step, -1), "Alt+Up", "mdi6.arrow-up")),
            add(Command("Move it down the order", partial(editor.step, 1), "Alt+Down", "mdi6.arrow-down")),
            add(Command("Remove it from the scheme", editor.remove, "Shift+Del", "mdi6.trash-can-outline")),
        ]
        menu.addSeparator()
        add(Command("Load a scheme file…", editor.load))
        add(Command("Save this scheme, to share…", editor.save))
        add(Command("Rename this scheme…", editor.rename))
        add(Command("Forget the other schemes", editor.forget_others))
        space.tabs.setCornerWidget(_menu_button(menu, "Scheme: which landmarks are placed, and in what order"))
        buttons = [_tool_button(action.text(), action.icon(), action.toolTip()) for action in edits]
        for widget, action in zip(buttons, edits, strict=True):
            widget.clicked.connect(action.trigger)
        return row(_menu_button(adding, "Add a point, a curve or a patch of your own to the scheme"), None, *buttons)


def _tool_button(name: str, icon: QIcon, tip: str) -> QToolButton:
    widget = QToolButton()
    widget.setAccessibleName(name)
    widget.setIcon(icon)
    widget.setIconSize(_ICON_SIZE)
    widget.setToolTip(tip)
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return widget


def _menu_button(menu: QMenu, tip: str) -> QToolButton:
    widget = _tool_button(menu.title(), QIcon(), tooltip(tip))
    widget.setText(menu.title())
    widget.setStyleSheet("QToolButton { padding: 4px 9px 4px 2px } ::menu-indicator { subcontrol-position: right }")
    widget.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    widget.setMenu(menu)
    return widget
