"""Fitting one template to every scan."""

from facelab.api.arguments import AnyProject, Names, opened, scan_ids, warn
from facelab.core.paths import AnyPath
from facelab.core.progress import Progress, silent
from facelab.core.template.fit import TemplateFit
from facelab.core.workflows.exchange import registration
from facelab.core.workflows.exchange.registration import Registration


def register(
    project: AnyProject,
    folder: AnyPath | None = None,
    scans: Names = None,
    *,
    template: AnyPath | None = None,
    progress: Progress = silent,
) -> Registration:
    """Fits the template to each scan, through the points that people placed, so that their vertices correspond.

    Args:
        folder: Where to write SCAN.ply for each scan, in the frame and units of the scan's file.
        scans: Their names; by default all.
        template: A face mesh of your own, whose vertices and triangles the files get.

    Returns:
        For each of its `scans`: `name`, `file`, the share `seen`, the `residual` in mm, and any `problem`.
        `poor` lists those fits, and `failures` the scans that could not be fitted.
    """
    with opened(project, write=False) as study:
        result = registration.register(study, folder, scan_ids(study, scans), template=template, progress=progress)
    warn([*result.failures, *(f"{each.name}: {each.problem}" for each in result.poor)])
    return result


def fitted_template(project: AnyProject, scan: str) -> TemplateFit:
    """Returns the template as `register` fits it to one scan.

    Its `mesh` has `vertices` in mm and `faces`. For each vertex, `seen` is false where it is filled in, and `residuals`
    says how far the scan lies outside the face model.
    """
    with opened(project, write=False) as study:
        return registration.Fitter(study, [study.scan(scan)])(study.scan(scan))
