"""What is not skin, tinted on the scan in Annotate."""

from facelab.core.progress import Progress
from facelab.core.workflows.annotation.quality import covered_surface, quality_figures
from facelab.gui import theme
from facelab.gui.annotate.session import Session
from facelab.gui.view.overlays import Surface
from facelab.gui.view.scan_view import ScanView

NAME = "Not skin"
_LIFT = 0.3  # mm toward the front, or the two surfaces would flicker through each other


class CoverLayer:
    def __init__(self, session: Session, view: ScanView) -> None:
        self._session, self._view, self._shown = session, view, False
        session.opened.connect(self._refresh)

    def show(self, shown: bool) -> None:
        self._shown = shown
        self._refresh()

    def _refresh(self) -> None:
        document, info, frame = self._session.document, self._session.info, self._session.frame
        document.tasks.cancel(NAME)
        self._view.set_overlay(NAME, None)
        if not (self._shown and info and frame):
            return

        def work(progress: Progress) -> tuple[Surface | None, str]:
            mesh = covered_surface(document.study.scan(info.id))
            lifted = mesh.with_vertices(mesh.vertices + _LIFT * frame.rotation[2])
            figures = quality_figures(document.study.scan(info.id))
            return Surface(lifted, theme.ORANGE, 0.6) if len(mesh.faces) else None, f"{figures or 'No face was found'}."

        def draw(drawing: tuple[Surface | None, str]) -> None:
            self._view.set_overlay(NAME, drawing[0])
            document.tell(drawing[1])

        document.tasks.run(work, draw, key=NAME)
