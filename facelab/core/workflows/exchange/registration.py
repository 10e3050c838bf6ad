"""Fitting the template to a project's scans, and writing the meshes that correspond."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from facelab.core.errors import BadFileError, FaceLabError, NoFaceError
from facelab.core.formats.scans import read_scan, write_scan
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.sets import Source
from facelab.core.paths import AnyPath, expanded
from facelab.core.progress import Progress, parallel_map, silent
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study
from facelab.core.template.fit import TemplateFit
from facelab.core.template.model import face_template
from facelab.core.template.own import OwnTemplate
from facelab.core.workflows.annotation.examples import find_examples
from facelab.core.workflows.annotation.meanings import learn_meanings
from facelab.core.workflows.annotation.proposals import proposed_labels
from facelab.core.workflows.exchange.exporting import file_stems
from facelab.core.workflows.exchange.scans import load_scan


@dataclass(frozen=True)
class Registered:
    """One scan's fit. `seen` is the share of the face that the scan shows, and `residual` the median distance there in
    mm between the scan and the face model. `problem` says why the fit is poor, if it is."""

    scan_id: int
    name: str
    seen: float
    residual: float | None
    problem: str
    file: Path | None = None

    @property
    def text(self) -> str:
        if self.problem:
            return f"Poor fit. {self.problem}"
        return f"The template lies on skin over {self.seen:.0%} of the face; residual {self.residual:.2f} mm."


@dataclass(frozen=True)
class Registration:
    """Each of `failures` names a scan that could not be fitted, and the cause."""

    scans: list[Registered] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def poor(self) -> list[Registered]:
        return [each for each in self.scans if each.problem]

    @property
    def summary(self) -> str:
        count, folder = len(self.scans), next((each.file.parent for each in self.scans if each.file), None)
        text = f"Fitted the template to {count:,} scan{'s' * (count != 1)}" + (f", in {folder}." if folder else ".")
        return text + f" Poor fits: {len(self.poor):,}." * bool(self.poor)


def summary(scan: Scan, fit: TemplateFit, file: Path | None = None) -> Registered:
    face = face_template().regions["face"]
    residuals = np.abs(fit.residuals[face & fit.seen & np.isfinite(fit.residuals)])
    residual = round(float(np.median(residuals)), 3) if len(residuals) else None
    return Registered(scan.id, scan.name, round(float(fit.seen[face].mean()), 3), residual, fit.problem, file)


class Fitter:
    """Fits the template through every point that a person placed on any of `scans`, their own points included."""

    def __init__(self, study: Study, scans: Iterable[Scan], progress: Progress = silent) -> None:
        labels = [label for label in proposed_labels(study) if label not in face_template().landmarks]
        raters = {
            (info.observer, info.sitting) for scan in scans if not set((info := scan.info).settled).isdisjoint(labels)
        }
        self._places: dict[tuple[str, str], Mapping[str, np.ndarray]] = {}
        for rater in sorted(raters):
            meanings = learn_meanings(study, labels, find_examples(study, labels, *rater), progress)
            self._places[rater] = {label: meaning.place for label, meaning in meanings.items()}

    def __call__(self, scan: Scan) -> TemplateFit:
        landmarks = scan.landmarks
        places = self._places.get((landmarks.observer, landmarks.sitting), {})
        placed = [
            label for label, point in landmarks.points.items() if point.source in (Source.MANUAL, Source.IMPORTED)
        ]
        return scan.template_through(landmarks, {label: places[label] for label in placed if label in places})


def register(
    study: Study,
    folder: AnyPath | None = None,
    scan_ids: Iterable[int] | None = None,
    *,
    template: AnyPath | None = None,
    progress: Progress = silent,
) -> Registration:
    """Fits the template to some scans or to all. With a `folder`, writes each fit there as SCAN.ply, in the frame and
    units of the scan's file. With `template`, a face's mesh file, those have its vertices and triangles instead."""
    scans = study.scans(scan_ids)
    if template is not None and folder is None:
        raise FaceLabError("A template of your own only changes the meshes that are written. Give a folder for them.")
    study.outputs.spare(template)
    files = mesh_files(study, folder, scans) if folder is not None else {}
    own = read_template(template) if template is not None else None
    fitter = Fitter(study, scans, progress)

    def work(scan: Scan) -> tuple[Registered, Mesh] | FaceLabError:
        try:
            fit = fitter(scan)
            return summary(scan, fit, files.get(scan.id)), own.on(fit, scan.locator)[0] if own else fit.mesh
        except FaceLabError as error:
            return error

    result = Registration()
    for scan, outcome in zip(scans, parallel_map(work, scans, progress, "Fitting the template"), strict=True):
        if isinstance(outcome, FaceLabError):
            result.failures.append(f"{scan.name}: {outcome}")
            continue
        (registered, mesh), info = outcome, scan.info
        if registered.file:
            with study.outputs.file(registered.file) as target:
                write_scan(target, mesh.with_vertices(mesh.vertices / info.mm_per_unit), space=info.space)
        result.scans.append(registered)
    return result


def read_template(path: AnyPath) -> OwnTemplate:
    """A user's own template, in any pose and units."""
    scan = load_scan(path := expanded(path))
    try:
        fit = scan.template
    except NoFaceError as error:
        raise BadFileError(f"{path.name} cannot be the template: no face was found in it.") from error
    mesh = read_scan(path, weld=path.suffix.lower() == ".stl").mesh  # STL's vertices have no numbers to keep
    return OwnTemplate.of(mesh.with_vertices(mesh.vertices * scan.info.mm_per_unit), fit)


def mesh_files(study: Study, folder: AnyPath, scans: list[Scan]) -> dict[int, Path]:
    """Where each scan's mesh would be written, by its id. Raises if one of them may not be."""
    if (folder := expanded(folder)).is_file():
        raise FaceLabError(f"{folder} is a file. Give a folder for the meshes.")
    everyone = study.project.scans  # so that a scan has one file name, whichever others are chosen
    stems = dict(zip((info.id for info in everyone), file_stems(info.name for info in everyone), strict=True))
    paths = study.outputs.check_all(folder / f"{stems[scan.id]}.ply" for scan in scans)
    return {scan.id: path for scan, path in zip(scans, paths, strict=True)}
