"""Errors whose message is written for the user: it names the cause and, where there is one, the remedy."""


class FaceLabError(Exception):
    """Shown as it is by the window and the command line, without a traceback."""


class BadFileError(FaceLabError, ValueError):
    """A scan, landmark file, manifest or other input cannot be used."""


class LandmarkError(FaceLabError, ValueError):
    """Landmarks are missing or lie so that the job cannot be done."""


class NoFaceError(FaceLabError):
    """The scan shows no face."""


class ProjectError(FaceLabError):
    """The project cannot be opened, or lacks what was asked for."""


class ProjectBusyError(ProjectError):
    """Another program is writing to the project."""


class SaveError(ProjectError, OSError):
    """A change could not be written. The file is as it was before the change."""


class ProjectChangedError(SaveError):
    """Another program changed or replaced the file, so nothing was written to it."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the job that called it."""
