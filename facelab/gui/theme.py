"""Light and dark colours. Those that tell things apart are Okabe and Ito's, which colour-blind people can too."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from facelab.core.resources import resource

ORANGE, SKY, GREEN, YELLOW = "#E69F00", "#56B4E9", "#009E73", "#F0E442"
BLUE, VERMILION, PURPLE = "#0072B2", "#D55E00", "#CC79A7"

if TYPE_CHECKING:
    from qtawesome import IconicFont


@dataclass(frozen=True)
class Colours:
    dark: bool
    window: str
    base: str  # behind lists, fields and plots
    stripe: str
    view: str  # behind 3D views
    border: str
    hover: str
    text: str
    muted: str
    accent: str
    on_accent: str
    selected: str
    good: str
    warning: str
    bad: str
    notice: str  # behind a banner
    knob: str  # of a slider


LIGHT = Colours(
    dark=False, window="#f3f4f6", base="#ffffff", stripe="#f7f8fa", view="#dfe3e9", border="#d0d5dc", hover="#e4e8ed",
    text="#1c2128", muted="#5d6673", accent=BLUE, on_accent="#ffffff", selected="#d3e7f5", good="#007a59",
    warning="#9a6700", bad="#b84a00", notice="#fdf1d6", knob="#ffffff",
)  # fmt: skip
DARK = Colours(
    dark=True, window="#23272e", base="#1a1d23", stripe="#1f232a", view="#363c46", border="#3b414b", hover="#313741",
    text="#e4e7eb", muted="#9aa3af", accent=SKY, on_accent="#0d1b26", selected="#1f4660", good="#35c79d",
    warning=ORANGE, bad="#ff8c4a", notice="#453a1d", knob="#c9ced6",
)  # fmt: skip


class _Signals(QObject):
    changed = Signal()


signals = _Signals()
_current = LIGHT
# Icons read these when painted, so changing them in place recolours every icon.
_icon_colour, _disabled_icon_colour = QColor(LIGHT.text), QColor(LIGHT.border)


def colours() -> Colours:
    return _current


def icon(name: str, colour: str | None = None) -> QIcon:
    """A Material Design icon, such as "mdi6.export", in the text's colour unless another is given."""
    return _icon_font().icon(name, color=colour or _icon_colour, color_disabled=_disabled_icon_colour)


@cache
def _icon_font() -> "IconicFont":
    """`qtawesome.icon` would load all twelve of its fonts."""
    import qtawesome

    fonts = Path(qtawesome.__file__).with_name("fonts")
    font, names = (next(fonts.glob(f"materialdesignicons6*.{kind}")).name for kind in ("ttf", "json"))
    return qtawesome.IconicFont(("mdi6", font, names))


def apply(choice: str = "system") -> None:
    """`choice` is "light", "dark", or "system" for whichever the desktop uses."""
    global _current
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    system_is_dark = application.styleHints().colorScheme() == Qt.ColorScheme.Dark
    wanted = DARK if choice == "dark" or (choice == "system" and system_is_dark) else LIGHT
    if wanted is _current and application.styleSheet():
        return
    _current = wanted
    _icon_colour.setRgb(QColor(wanted.text).rgb())
    _disabled_icon_colour.setRgba(QColor(wanted.muted).rgb() & 0x80FFFFFF)
    if not application.styleSheet():
        application.setStyle("Fusion")
    application.setPalette(_palette(wanted))
    sheet = Template(resource("style.qss").read_text("utf-8"))
    application.setStyleSheet(sheet.substitute(vars(wanted), ticked=BLUE, tick=resource("tick.svg").as_posix()))
    signals.changed.emit()


def _palette(theme: Colours) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.window if theme.dark else theme.base), QColor(theme.window))
    texts = (role.WindowText, role.Text, role.ButtonText)
    assigned = dict.fromkeys((*texts, role.ToolTipText), theme.text) | {
        role.Base: theme.base, role.ToolTipBase: theme.base, role.AlternateBase: theme.stripe,
        role.Highlight: theme.accent, role.HighlightedText: theme.on_accent, role.Accent: theme.accent,
        role.Link: theme.accent, role.PlaceholderText: theme.muted, role.Mid: theme.border,
    }  # fmt: skip
    for each, colour in assigned.items():
        palette.setColor(each, QColor(colour))
    for each in texts:
        palette.setColor(QPalette.ColorGroup.Disabled, each, _disabled_icon_colour)
    return palette
