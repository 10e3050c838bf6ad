"""Keeps the control group and the current scan ready for synthesis, as the project changes."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from facelab.core.errors import FaceLabError, LandmarkError
from facelab.core.expression.group import Motion, Origin
from facelab.core.landmarks.labels import MANUAL
from facelab.core.progress import Progress
from facelab.core.project.records import ScanInfo
from facelab.core.workflows.expression.controls import (
    Controls,
    available_origins,
    control_scans,
    load_controls,
    ready_origin,
)
from facelab.core.workflows.expression.details import motion_details
from facelab.core.workflows.expression.model import DeformableModel, NeutralisingModel, drawable, prepare_synthesis
from facelab.core.workflows.projects import IMPORTED_GROUP
from facelab.gui.document import Document
from facelab.gui.view.display import DisplayScan, prepare_scan

if TYPE_CHECKING:
    from facelab.core.expression.detail import Detail
    from facelab.core.expression.synthesis import Synthesizer
    from facelab.core.template.fit import TemplateFit

_CHOSEN = "expression"  # a property of the document, so that the workspace and the preview show the same one


@dataclass(frozen=True)
class Options:
    boundary: bool = True
    split: bool = True
    detail: bool = True
    neutralising: bool = False


@dataclass(frozen=True, eq=False)
class TargetScan:
    """The current scan, ready to be moved. `display` takes the synthesizer's vertices."""

    scan: ScanInfo
    options: Options
    synthesizer: "Synthesizer"
    display: DisplayScan


class ExpressionSession(QObject):
    """Works only while active. Unless it is `detecting`, it does not call on the detector for missing landmarks.

    A first look, on quick geodesics, is shown at once. The exact points and the detail follow.
    """

    group_changed = Signal()
    model_changed = Signal()

    def __init__(self, document: Document, parent: QObject, *, detecting: bool) -> None:
        super().__init__(parent)
        self.document = document
        self.controls: Controls | None = None
        self.target: TargetScan | None = None
        self.model: DeformableModel | None = None  # there whenever both of the above are
        self.notice = ""  # why there is no target
        self.origin: Origin | None = None  # the user's choice, if any
        self.options = Options()
        self._details: dict[Motion, Detail] | None = None
        self._detecting, self._active = detecting, False
        self._group_key: object = None
        self._target_key: object = None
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
        """Starts whatever work the project, or a change of `origin` or `options`, calls for."""
        if not self._active:
            return
        study, scan, tasks = self.document.study, self.document.current, self.document.tasks
        if (key := (self.origin, control_scans(study))) != self._group_key:
            self._group_key = key
            tasks.cancel((self, "details"))
            title = "Learning from the control group" if self._detecting and key[1] else ""
            task = tasks.run(self._load_controls, self._take_controls, title=title, key=(self, "group"))
            task.ended = lambda: self._without_own_group() if task.cancelled and self._group_key is key else None
        wanted = scan and (scan.id, scan.key, scan.name, scan.subject, scan.expression, self.options)
        if wanted != self._target_key or (scan is None and not self.notice):
            self._target_key = wanted
            tasks.cancel((self, "target"))
            tasks.cancel((self, "template"))
            if scan is None:
                self._take_target(None, "Import a scan to put an expression on it.")
                return
            last = self.target
            if last is None or (last.scan.id, last.scan.surface_key) != (scan.id, scan.surface_key):
                self._take_target(last := None, f"Preparing {scan.name}…")
            # Until the template is fitted through a moved landmark, the last fit stands in.
            prepare = partial(self._prepare, scan, self.options, last.synthesizer.fit if last else None)
            tasks.run(prepare, self._take_first_look, key=(self, "target"), failed=self._target_failed)

    def _load_controls(self, progress: Progress) -> Controls:
        study = self.document.study
        chosen = self.origin if self.origin in available_origins(study) else None
        origin = chosen if self._detecting else ready_origin(study)
        controls = load_controls(study, progress, origin=origin, skip_unusable=True)
        for motion in controls.group.motions:
            motion.mapping  # noqa: B018 - cached, so that the first move of a slider need not wait for it
        return controls

    def _prepare(
        self, info: ScanInfo, options: Options, fit: "TemplateFit | None", progress: Progress, *, quick: bool = True
    ) -> TargetScan:
        if not (self._detecting or info.landmarked):
            raise LandmarkError(f"Place or detect the {len(MANUAL)} landmarks to see this face move.")
        scan = self.document.study.scan(info.id)
        wanted = options.detail or options.neutralising
        fit = None if not wanted else scan.template if options.neutralising or not quick else fit
        progress("", 0, 0)
        split = options.split and not options.neutralising
        synthesizer = prepare_synthesis(scan, fit, boundary=options.boundary, split=split, thinned=True, quick=quick)
        progress("", 0, 0)
        return TargetScan(info, options, synthesizer, prepare_scan(*drawable(synthesizer), synthesizer.target.frame))

    def _without_own_group(self) -> None:
        """The user cancelled the learning."""
        self.origin = Origin.BUILT_IN
        self.refresh()

    def _setting_changed(self, name: str) -> None:
        if name == IMPORTED_GROUP:
            self._group_key = None
            self.refresh()

    def _take_controls(self, controls: Controls) -> None:
        self.controls, self._details = controls, None
        self._make_model()
        self.group_changed.emit()
        title = "Learning the detail" if self._detecting and controls.group.scans else ""
        work = partial(motion_details, self.document.study, controls.group.motions)
        self.document.tasks.run(work, self._take_details, title=title, key=(self, "details"))

    def _take_details(self, details: "dict[Motion, Detail]") -> None:
        self._details = details
        self._make_model()
        self.model_changed.emit()

    def _take_first_look(self, target: TargetScan) -> None:
        self._take_target(target)
        work = partial(self._prepare, target.scan, target.options, None, quick=False)
        self.document.tasks.run(work, self._take_target, key=(self, "template"), failed=self._template_failed)

    def _take_target(self, target: TargetScan | None, notice: str = "") -> None:
        self.target, self.notice = target, notice
        self._make_model()
        self.model_changed.emit()

    def _target_failed(self, error: Exception) -> None:
        self._take_target(None, str(error))
        if not isinstance(error, FaceLabError):
            self.document.failed.emit(error)

    def _template_failed(self, error: Exception) -> None:
        if isinstance(error, FaceLabError):
            self.document.tell(f"The expression is shown without detail. {error}")
        else:
            self.document.failed.emit(error)

    def _make_model(self) -> None:
        controls, target, self.model = self.controls, self.target, None
        if controls and target:
            parts = target.synthesizer, controls.group, self._details.__getitem__ if self._details else None
            neutralising = target.options.neutralising
            self.model = NeutralisingModel(*parts, target.scan.expression) if neutralising else DeformableModel(*parts)
