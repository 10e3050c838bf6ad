"""Putting an expression on a scan or taking one off, and writing the result."""

from dataclasses import dataclass
from pathlib import Path

from facelab.core.errors import FaceLabError
from facelab.core.expression.blend import Blend
from facelab.core.expression.group import ControlGroup
from facelab.core.expression.neutralising import candidates
from facelab.core.expression.synthesis import Synthesis
from facelab.core.formats.scans import write_scan
from facelab.core.formats.tables import write_table
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.project.records import NEUTRAL, ScanInfo
from facelab.core.study.study import Study
from facelab.core.workflows.expression.animation import is_animation, write_animation
from facelab.core.workflows.expression.comparison import fit_to_real
from facelab.core.workflows.expression.details import motion_details
from facelab.core.workflows.expression.model import DeformableModel, NeutralisingModel, prepare_synthesis, require_mouth

STRONGEST = 3.0
"""The largest intensity; 1 is the control group's own."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Synthesized(Synthesis):
    """A `Synthesis` with the `blend` that made it. After a fit, `comparison` says how near the real scan is."""

    blend: Blend
    comparison: str = ""


def deformable_model(
    study: Study,
    scan_id: int,
    group: ControlGroup,
    expression: str | None = None,
    *,
    detail: bool = True,
    boundary: bool = True,
    split: bool = True,
    thinned: bool = False,
    progress: Progress = silent,
) -> DeformableModel:
    """A scan's model for all of a group's expressions, or for just one, which is quicker to learn."""
    scan = study.scan(scan_id)
    motions = group.motions if expression is None else () if _is_neutral(expression) else group.of(expression)
    require_mouth(scan)  # bad landmarks are named before the template meets them
    fit = scan.template if detail else None
    synthesizer = prepare_synthesis(scan, fit, boundary=boundary, split=split, thinned=thinned)
    return DeformableModel(synthesizer, group, motion_details(study, motions, progress).__getitem__ if detail else None)


def checked_blend(expression: str, intensity: float = 1.0, lids: float = 0.0) -> Blend:
    """The group's mean expression at that intensity, with the lids as given whatever the intensity."""
    if not 0 <= intensity <= STRONGEST:
        raise FaceLabError(f"The intensity must be between 0 and {STRONGEST:g}; 1 is the control group's own.")
    if not -1 <= lids <= 1:
        raise FaceLabError("The lids must be between -1, which shuts the eyes, and 1, which opens them wide.")
    if lids and not intensity:
        return Blend(NEUTRAL, lids=lids)
    return Blend(expression, intensity, lids=lids and lids / intensity)


def synthesize(
    study: Study,
    scan_id: int,
    group: ControlGroup,
    expression: str,
    out: AnyPath | None = None,
    *,
    intensity: float = 1.0,
    lids: float = 0.0,
    fit: bool = False,
    detail: bool = True,
    boundary: bool = True,
    split: bool = True,
    teeth: bool = False,
    landmarks: AnyPath | None = None,
    progress: Progress = silent,
) -> Synthesized:
    """The scan, in mm, with a group's mean expression, or the blend that best `fit`s the subject's real scan of it.

    `out` names a mesh or an animation to write; `landmarks`, a table of the moved points.
    """
    blend, animated = checked_blend(expression, intensity, lids), bool(out and is_animation(out))
    if fit and (intensity != 1 or lids):
        raise FaceLabError("Fit finds the intensity and the lids itself. Leave them out.")
    if lids and not detail:
        raise FaceLabError("The lids belong to the detail layer. Leave it on to move them.")
    study.outputs.check_all([out, landmarks])
    wanted = None if fit else expression
    options = {"detail": detail, "boundary": boundary, "split": split, "thinned": animated}
    model, remark = deformable_model(study, scan_id, group, wanted, progress=progress, **options), ""
    if fit:
        comparison, fitted = fit_to_real(study, scan_id, model, expression)
        blend, remark = fitted.blend, comparison.describe(fitted)
    result = Synthesized(**vars(model.synthesize(blend)), blend=blend, comparison=remark)
    write_synthesis(study, study.project.info(scan_id), result, None if animated else out, landmarks, teeth=teeth)
    if out and animated:
        write_animation(study, model, blend, out, teeth=teeth, progress=progress)
    return result


def neutralising_model(
    study: Study,
    scan_id: int,
    group: ControlGroup,
    *,
    boundary: bool = True,
    thinned: bool = False,
    progress: Progress = silent,
) -> DeformableModel:
    scan, label = study.scan(scan_id), study.project.info(scan_id).expression
    require_mouth(scan)
    synthesizer = prepare_synthesis(scan, scan.template, boundary=boundary, split=False, thinned=thinned)
    details = motion_details(
        study, [motion for name in candidates(group, label) for motion in group.of(name)], progress
    )
    return NeutralisingModel(synthesizer, group, details.__getitem__, label)


def neutralise(
    study: Study, scan_id: int, group: ControlGroup, *, intensity: float = 1.0, progress: Progress = silent
) -> Synthesis:
    """The scan, in mm, without whichever of the group's expressions it shows. It keeps its triangles."""
    blend = checked_blend(NEUTRAL, intensity)
    return neutralising_model(study, scan_id, group, progress=progress).synthesize(blend)


def teeth_path(path: AnyPath) -> Path:
    """Where the invented inside of the mouth goes when a mesh is written to `path`."""
    return Path(path).with_name(f"{Path(path).stem}_invented_teeth.ply")


def write_synthesis(
    study: Study,
    scan: ScanInfo,
    synthesis: Synthesis,
    path: AnyPath | None,
    landmarks: AnyPath | None = None,
    *,
    teeth: bool = False,
) -> list[Path]:
    """Writes it as PLY or OBJ, and its landmarks as CSV, in the frame and units of the file that `scan` came from.

    With `teeth`, the inside of an open mouth goes in a file of its own, so that nothing measures it with the scan.
    Returns the files written.
    """
    if landmarks is not None and Path(landmarks).suffix.lower() != ".csv":
        raise FaceLabError(f"{Path(landmarks).name}: end the name in .csv. `facelab convert` makes other formats.")
    surfaces: dict[AnyPath, tuple[Mesh, Appearance]] = {path: (synthesis.mesh, synthesis.appearance)} if path else {}
    if path and teeth and synthesis.interior:
        surfaces[teeth_path(path)] = synthesis.interior.mesh, Appearance(synthesis.interior.colours)
    written = study.outputs.check_all([*surfaces, landmarks])
    for file, (mesh, appearance) in surfaces.items():
        with study.outputs.file(file) as target:
            write_scan(target, mesh.with_vertices(mesh.vertices / scan.mm_per_unit), appearance, scan.space)
    if landmarks is not None:
        points = synthesis.landmarks.scaled(1 / scan.mm_per_unit).points
        rows = [[label, *(point.position or [None] * 3), scan.units] for label, point in points.items()]
        with study.outputs.file(landmarks) as target:
            write_table(target, ["label", "x", "y", "z", "units"], rows)
    return written


def _is_neutral(expression: str) -> bool:
    return expression.strip().casefold() == NEUTRAL
