"""Keeps the control group and the current scan ready for synthesis, as the project changes."""

from dataclasses import dataclass, field
from functools import partial

from PySide6.QtCore import QObject, Signal

from facelab.core.errors import FaceLabError, LandmarkError
from facelab.core.expression.blend import Mixer
from facelab.core.expression.group import ControlGroup, Origin
from facelab.core.expression.library import built_in_library
from facelab.core.expression.synthesis import Synthesizer
from facelab.core.jobs.controls import Verdict, judge_motions, judge_scans
from facelab.core.jobs.expressions import (
    IMPORTED_GROUP,
    available_origins,
    control_group,
    control_scans,
    landmarks_for_transfer,
    survey,
)
from facelab.core.jobs.geodesics import all_landmarks
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.progress import Progress
from facelab.core.project.records import ScanInfo
from facelab.core.project.store import Project
from facelab.gui.document import Document
from facelab.gui.view.display import DisplayScan, prepare_scan
from facelab.gui.view.loading import geodesic_surface

_CHOSEN = "expression"  # a property of the document, so that the workspace and the preview show the same one


@dataclass(frozen=True, eq=False)
class Controls:
    """The group in use, those that could be, and how each control scan stands."""

    group: ControlGroup
    origins: list[Origin]
    verdicts: list[Verdict] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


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
        project, scan, tasks = self.document.project, self.document.current, self.document.tasks
        if (key := (self.origin, control_scans(project))) != self._group_key:
            self._group_key = key
            title = "Learning from the control group" if self._detecting and key[1] else ""
            work = partial(_load_controls, project, self.origin, self._detecting)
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
        loaded = self.document.load(scan.id)
        landmarks = landmarks_for_transfer(self.document.project, scan.id, loaded.built(geodesic_surface))
        progress("", 0, 0)
        synthesizer = Synthesizer(loaded.mesh, loaded.appearance, landmarks, boundary=boundary, split=split)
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
            project, tasks = self.document.project, self.document.tasks
            tasks.run(lambda _: all_landmarks(project, following), key=(self, "next"), failed=lambda error: None)

    def _wearer_failed(self, error: Exception) -> None:
        self._take_wearer(None, str(error))
        if not isinstance(error, FaceLabError):
            self.document.failed.emit(error)

    def _mix(self) -> None:
        controls, wearer = self.controls, self.wearer
        self.mixer = Mixer(controls.group, wearer.synthesizer.target) if controls and wearer else None


def _load_controls(project: Project, chosen: Origin | None, detecting: bool, progress: Progress) -> Controls:
    """Control scans that cannot be used are named and left out; if none can, the next best group stands in."""
    origins = available_origins(project)
    origin = chosen if chosen is not None and chosen in origins else origins[0]
    verdicts, problems = [], []
    group = ControlGroup((), origin)
    if origin == Origin.OWN and (detecting or all(scan.landmarked for scan in control_scans(project))):
        found = survey(project, progress)
        group, problems = ControlGroup(found.motions, origin), list(dict.fromkeys(found.problems.values()))
        verdicts = judge_scans(project, group, found.problems) if detecting else []
    if not group.motions:
        group = control_group(project, origin=origins[1] if origin == Origin.OWN else origin)
    for motion in group.motions:
        motion.mapping  # noqa: B018 - cached, so that the first move of a slider need not wait for it
    return Controls(group, origins, verdicts or judge_motions(group), problems)
