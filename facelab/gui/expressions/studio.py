"""Keeps the control group and the current scan ready for synthesis, as the project changes."""

from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from facelab.core.errors import FaceLabError, LandmarkError
from facelab.core.expression.blend import Mixer
from facelab.core.expression.group import Origin
from facelab.core.expression.library import built_in_library
from facelab.core.expression.synthesis import Synthesizer
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.progress import Progress
from facelab.core.project.records import ScanInfo
from facelab.core.study.study import Study
from facelab.core.workflows.expression.controls import (
    control_scans,
)
from facelab.core.workflows.expression.standing import Controls, usable_controls
from facelab.core.workflows.expression.synthesis import prepare_synthesis
from facelab.core.workflows.projects import IMPORTED_GROUP
from facelab.gui.document import Document
from facelab.gui.view.display import DisplayScan, prepare_scan

_CHOSEN = "expression"  # a property of the document, so that the workspace and the preview show the same one


@dataclass(frozen=True, eq=False)
class Wearer:
    """The current scan, ready to wear an expression. `display` takes the synthesizer's vertices."""

    scan: ScanInfo
    landmarks: LandmarkSet
    synthesizer: Synthesizer
    display: DisplayScan


class Studio(QObject):
    """Works only while active. Unless it is `detecting`, it does not call on the detector for missing landmarks."""

    group_changed = Signal()
    wearer_changed = Signal()

    def __init__(self, document: Document, parent: QObject, *, detecting: bool) -> None:
        super().__init__(parent)
        self.document = document
        self.controls: Controls | None = None
        self.wearer: Wearer | None = None
        self.mixer: Mixer | None = None  # there whenever both of the above are
        self.notice = ""  # why there is no wearer
        self.origin: Origin | None = None  # the user's choice, if any
        self.boundary = self.split = True
        self._detecting, self._active = detecting, False
        self._group_key: object = None
        self._wearer_key: object = None
        document.current_changed.connect(self.refresh)
        document.scans_changed.connect(self.refresh)
        document.setting_changed.connect(self._setting_changed)

    @property
    def expression(self) -> str:
        """The one last chosen, if the group has it; else a smile, if it has that."""
        names = self.controls.group.expressions if self.controls else ()
        return next((name for name in (self.document.property(_CHOSEN), "smile", *names) if name in names), "")

    def choose(self, expression: str) -> None:
        self.document.setProperty(_CHOSEN, expression)

    def set_active(self, active: bool) -> None:
        self._active = active
        self.refresh()

    def refresh(self) -> None:
        """Starts whatever work the project, or a change of `origin`, `boundary` or `split`, calls for."""
        if not self._active:
            return
        study, scan, tasks = self.document.study, self.document.current, self.document.tasks
        if (key := (self.origin, control_scans(study))) != self._group_key:
            self._group_key = key
            title = "Learning from the control group" if self._detecting and key[1] else ""
            work = partial(_load_controls, study, self.origin, self._detecting)
            task = tasks.run(work, self._take_controls, title=title, key=(self, "group"))
            task.ended = lambda: self._without_own_group() if task.cancelled and self._group_key is key else None
        wanted = scan and (scan.id, scan.key, scan.name, scan.subject, scan.expression, self.boundary, self.split)
        if wanted != self._wearer_key or (scan is None and not self.notice):
            self._wearer_key = wanted
            tasks.cancel((self, "wearer"))
            if scan is None:
                self._take_wearer(None, "Import a scan to put an expression on it.")
                return
            if self.wearer is None or self.wearer.scan.id != scan.id:
                self._take_wearer(None, f"Preparing {scan.name}…")
            prepare = partial(self._prepare, scan, self.boundary, self.split)
            tasks.run(prepare, self._take_wearer, key=(self, "wearer"), failed=self._wearer_failed)

    def _prepare(self, scan: ScanInfo, boundary: bool, split: bool, progress: Progress) -> Wearer:
        if not (self._detecting or scan.landmarked):
            raise LandmarkError(f"Place or detect the {len(MANUAL)} landmarks to see this face move.")
        synthesizer, landmarks = prepare_synthesis(self.document.study.scan(scan.id), boundary=boundary, split=split)
        progress("", 0, 0)
        # With the mouth wide open, or the display's coarse preview would join the lips again.
        agape = synthesizer.vertices(synthesizer.target.transfer(built_in_library().of("surprise")).mean(0))
        display = prepare_scan(synthesizer.mesh.with_vertices(agape), synthesizer.appearance, synthesizer.target.frame)
        return Wearer(scan, landmarks, synthesizer, display)

    def _without_own_group(self) -> None:
        """The user cancelled the learning."""
        self.origin = Origin.BUILT_IN
        self.refresh()

    def _setting_changed(self, name: str) -> None:
        if name == IMPORTED_GROUP:
            self._group_key = None
            self.refresh()

    def _take_controls(self, controls: Controls) -> None:
        self.controls = controls
        self._mix()
        self.group_changed.emit()

    def _take_wearer(self, wearer: Wearer | None, notice: str = "") -> None:
        self.wearer, self.notice = wearer, notice
        self._mix()
        self.wearer_changed.emit()
        if (
            wearer
            and self._detecting
            and (following := self.document.neighbour(1, lambda scan: scan.landmarked)) is not None
        ):
            # Its geodesic points take most of a new target's time. If they cannot be had, choosing it will say so.
            study, tasks = self.document.study, self.document.tasks
            tasks.run(lambda _: study.scan(following).all_landmarks(), key=(self, "next"), failed=lambda error: None)

    def _wearer_failed(self, error: Exception) -> None:
        self._take_wearer(None, str(error))
        if not isinstance(error, FaceLabError):
            self.document.failed.emit(error)

    def _mix(self) -> None:
        controls, wearer = self.controls, self.wearer
        self.mixer = Mixer(controls.group, wearer.synthesizer.target) if controls and wearer else None


def _load_controls(study: Study, chosen: Origin | None, detecting: bool, progress: Progress) -> Controls:
    controls = usable_controls(study, chosen, detecting, progress)
    for motion in controls.group.motions:
        motion.mapping  # noqa: B018 - cached, so that the first move of a slider need not wait for it
    return controls
