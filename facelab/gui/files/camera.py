"""The import dialog's row for a depth camera's intrinsics, which shows only when there are depth images."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QDoubleSpinBox, QLineEdit, QWidget

from facelab.core.errors import FaceLabError
from facelab.core.formats.meshes.depth_images import SUFFIXES, lacks_intrinsics
from facelab.core.workflows.exchange.plan import Plan
from facelab.gui.files.shared import file_filter
from facelab.gui.widgets import ask_open_paths, button, label, row


class CameraRow(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.intrinsics = QLineEdit(placeholderText="fx, fy, cx, cy in pixels; by default from a JSON file beside them")
        self.depth_scale = QDoubleSpinBox(maximum=1e6, decimals=0, singleStep=1000)
        self.depth_scale.setSpecialValueText("automatic")
        self.depth_scale.setToolTip("Values per metre: 1000 if they are millimetres")
        choose = button("Choose…", self._choose, "A JSON file as Open3D or RealSense writes it")
        layout = row(label("Depth images' intrinsics"), self.intrinsics, choose, label("Depth scale"), self.depth_scale)
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)

    def show_for(self, paths: Sequence[Path]) -> None:
        self.setVisible(any(path.suffix.lower() in SUFFIXES for path in paths))

    def calibrate(self, plan: Plan) -> None:
        """Gives the plan what was entered. Raises `FaceLabError` if that is wrong or too little."""
        if self.isHidden():
            return
        plan.calibrate(self.intrinsics.text().strip() or None, self.depth_scale.value() or None)
        images = (entry for entry in plan.entries if entry.path.suffix.lower() in SUFFIXES)
        if lacking := next((entry for entry in images if lacks_intrinsics(entry.path, entry.calibration)), None):
            self.intrinsics.setFocus()
            raise FaceLabError(f"{lacking.path.name} has no intrinsics beside it. Enter them, or choose their file.")

    def _choose(self) -> None:
        if paths := ask_open_paths(self, "The camera's intrinsics", file_filter("Intrinsics", [".json"])):
            self.intrinsics.setText(str(paths[0]))
