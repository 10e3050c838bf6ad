"""Asking where a mesh or an animation should go, and writing it in the background."""

import re
from collections.abc import Callable

import numpy as np
from PySide6.QtWidgets import QWidget

from facelab.core.expression.blend import Blend
from facelab.core.progress import Progress
from facelab.core.workflows.expression.animation import ANIMATIONS, write_animation
from facelab.core.workflows.expression.model import DeformableModel
from facelab.core.workflows.expression.synthesis import deformable_model, neutralising_model, write_synthesis
from facelab.gui.expressions.session import ExpressionSession, TargetScan
from facelab.gui.widgets import ask_save_path


def export_mesh(parent: QWidget, session: ExpressionSession, blend: Blend, teeth: bool) -> None:
    """At the scan's full density, with the moved landmarks beside it."""
    target, document = session.target, session.document
    if target is None or session.model is None:
        return
    make_model = _model_maker(session, target, thinned=False)
    kinds = ["PLY (*.ply)", "OBJ with texture (*.obj)"][:: -1 if target.synthesizer.appearance.textures else 1]
    if path := ask_save_path(parent, "Export the deformed scan", _stem(target, blend), ";;".join(kinds)):

        def write(progress: Progress) -> str:
            result, table = make_model(progress).synthesize(blend), path.with_name(f"{path.stem}_landmarks.csv")
            written = write_synthesis(document.study, target.scan, result, path, table, teeth=teeth)
            return f"Saved {', '.join(file.name for file in written)}"

        document.tasks.run(write, document.tell, title="Exporting")


def export_animation(parent: QWidget, session: ExpressionSession, blend: Blend, teeth: bool, axes: np.ndarray) -> None:
    target, document = session.target, session.document
    if target is None or session.model is None:
        return
    make_model = _model_maker(session, target, thinned=True)
    kinds = ";;".join(f"{name} (*{ending})" for ending, name in ANIMATIONS.items())
    if path := ask_save_path(parent, "Export the animation", _stem(target, blend), kinds):

        def write(progress: Progress) -> str:
            model = make_model(progress)
            write_animation(document.study, model, blend, path, teeth=teeth, axes=axes, progress=progress)
            return f"Saved {path.name}"

        document.tasks.run(write, document.tell, title="Exporting")


def _model_maker(
    session: ExpressionSession, target: TargetScan, thinned: bool
) -> Callable[[Progress], DeformableModel]:
    """The model on show may still lack its detail, so an export makes its own, as the commands do."""
    assert session.controls is not None
    study, group, scan_id, options = session.document.study, session.controls.group, target.scan.id, target.options
    common = {"boundary": options.boundary, "thinned": thinned}
    if options.neutralising:
        return lambda progress: neutralising_model(study, scan_id, group, progress=progress, **common)
    return lambda progress: deformable_model(
        study, scan_id, group, None, detail=options.detail, split=options.split, progress=progress, **common
    )


def _stem(target: TargetScan, blend: Blend) -> str:
    ending = "neutralised" if target.options.neutralising else blend.expression
    return re.sub(r"[^\w-]+", "_", f"{target.scan.name} {ending}")
