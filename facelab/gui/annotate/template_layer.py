"""The fitted template laid over the scan in Annotate, coloured by its residual."""

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.progress import Progress
from facelab.gui.annotate.session import Session
from facelab.gui.view.overlays import ScalarMap, Surface
from facelab.gui.view.scan_view import ScanView

NAME = "Template"
_LIFT = 0.3  # mm off the scan, or the two surfaces would flicker through each other
_LIMIT = 2.0  # mm, the ends of the colour scale


class TemplateLayer:
    """Fits again whenever the scan or its settled points change. In blind mode it shows nothing."""

    def __init__(self, session: Session, view: ScanView) -> None:
        self._session, self._view = session, view
        self._shown = False
        self._made_from: tuple[object, ...] | None = None
        session.opened.connect(self._refresh)
        session.changed.connect(self._refresh)

    def show(self, shown: bool) -> None:
        self._shown = shown
        if shown and self._session.blind:
            self._session.document.tell("Blind mode hides the template, as it does proposals.")
        self._refresh()

    def _refresh(self) -> None:
        session, info = self._session, self._session.info
        wanted = info and self._shown and not session.blind
        made_from = (info.id, info.surface_key, session.landmarks.settled()) if info and wanted else None
        before, self._made_from = self._made_from, made_from
        if made_from == before:
            return
        session.document.tasks.cancel(NAME)
        if not (made_from and before and made_from[:2] == before[:2]):  # a scan keeps its old fit meanwhile
            self._view.set_overlay(NAME, None)
        if info is None or made_from is None:
            return
        study = session.document.study

        def fit(progress: Progress) -> tuple[Surface | None, str]:
            from facelab.core.workflows.exchange.registration import Fitter, summary

            try:
                scan = study.scan(info.id)
                fitted = Fitter(study, [scan], progress)(scan)
            except FaceLabError as error:
                return None, str(error)
            lifted = fitted.mesh.with_vertices(fitted.vertices + _LIFT * fitted.mesh.vertex_normals)
            residuals = np.where(fitted.seen, fitted.residuals, np.nan)
            colours = ScalarMap(residuals, (-_LIMIT, _LIMIT), "Residual (mm); grey is filled in", "RdYlBu_r")
            return Surface(lifted, scalars=colours), summary(scan, fitted).text

        session.document.tasks.run(fit, self._draw, key=NAME)

    def _draw(self, drawing: tuple[Surface | None, str]) -> None:
        surface, remark = drawing
        self._view.set_overlay(NAME, surface)
        self._session.document.tell(remark)
