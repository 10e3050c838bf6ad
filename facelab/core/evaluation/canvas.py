"""Turning a drawing into a picture, in one style for the window, the report and files."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from threading import Lock
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Drawing = Callable[["Figure"], object]
PLOT_FORMATS = ("pdf", "svg", "png")
_IN_USE = Lock()  # matplotlib's settings are global
_OTHER_SCRIPTS = (
    "Segoe UI", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Arial Unicode MS", "PingFang SC", "Hiragino Sans",
    "Noto Sans CJK JP", "Noto Sans",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Canvas:
    """The size in inches, and the colours of text and background. The defaults suit a printed page."""

    width: float = 6.0
    height: float = 4.2
    dpi: float = 300
    ink: str = "#1d2329"
    paper: str = "#ffffff"

    def render(self, drawing: Drawing, file_format: str) -> bytes:
        """The bytes of a file in one of `PLOT_FORMATS`. Safe to call from any thread."""
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        style: Any = {
            **dict.fromkeys(
                ["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], self.ink
            ),
            **dict.fromkeys(["figure.facecolor", "axes.facecolor", "legend.facecolor"], self.paper),
            **dict.fromkeys(["axes.spines.top", "axes.spines.right", "text.parse_math", "text.usetex"], False),
            "axes.grid": True,
            "grid.color": self.ink,
            "grid.alpha": 0.12,
            "legend.edgecolor": "none",
            "figure.constrained_layout.h_pad": 0.07,
            "figure.constrained_layout.w_pad": 0.07,
            "font.family": _fonts(),
            "font.size": 9,
            "axes.titlesize": 9,
            "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        }
        written = BytesIO()
        with _IN_USE, rc_context(style):
            figure = Figure((self.width, self.height), layout="constrained")
            drawing(figure)
            figure.savefig(written, format=file_format, dpi=self.dpi)
        return written.getvalue()


@cache
def _fonts() -> list[str]:
    """matplotlib's own font, then those of this computer that have the letters which it lacks."""
    from matplotlib.font_manager import get_font_names

    installed = set(get_font_names())
    return ["DejaVu Sans", *(name for name in _OTHER_SCRIPTS if name in installed)]
