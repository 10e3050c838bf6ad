"""An open project with its scans, its cache, its history of edits and its guard on outputs."""

from collections.abc import Iterable
from functools import lru_cache

from facelab.core.errors import ProjectError
from facelab.core.landmarks.schemes import Scheme, built_in_scheme, parse_scheme
from facelab.core.paths import AnyPath, expanded
from facelab.core.project.records import Role
from facelab.core.project.store import Project
from facelab.core.study.cache import Cache
from facelab.core.study.history import History
from facelab.core.study.outputs import Outputs
from facelab.core.study.scan import Scan

SCHEME_SETTING = "scheme"
BLIND_SETTING = "blind"


class Study:
    """What every workflow takes. `project` holds what people made; `scan` gives all that follows from it."""

    def __init__(self, project: Project, *, borrows_lock: bool = False) -> None:
        self.project = project
        self.cache = Cache(project, borrows_lock=borrows_lock)
        self.history = History(project)
        self.outputs = Outputs(project)

    @classmethod
    def open(cls, path: AnyPath, *, write: bool | None, create: bool = False) -> "Study":
        """Opens a project to change it, only to read it, or with `write=None` to change it if that is possible.

        A reader holds no lock and needs no free space. What it computed is stored when it closes, if that can be done.
        """
        path = expanded(path)
        try:
            return cls(Project.open(path, create=create, read_only=write is False), borrows_lock=True)
        except ProjectError:
            if write is not None:
                raise
            return cls(Project.open(path, read_only=True))

    def close(self) -> None:
        try:
            self.cache.save()
        finally:
            self.cache.forget()
            self.project.close()

    def __enter__(self) -> "Study":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def scan(self, scan: int | str) -> Scan:
        """By its id, its name, or its file's name."""
        info = self.project.find(scan) if isinstance(scan, str) else self.project.info(scan)
        return Scan(self.project, self.cache, info.id)

    def scans(self, scan_ids: Iterable[int] | None = None) -> list[Scan]:
        """Those with these ids, each once; or all, in the order they were imported."""
        ids = (info.id for info in self.project.scans) if scan_ids is None else dict.fromkeys(scan_ids)
        return [self.scan(scan_id) for scan_id in ids]

    def select(self, names: Iterable[str] = (), subjects: Iterable[str] = ()) -> list[int]:
        """The ids of the named scans and of all scans of the subjects."""
        ids = [self.project.find(name).id for name in names]
        for subject in subjects:
            if not (theirs := [scan.id for scan in self.project.scans if subject and scan.subject == subject]):
                raise ProjectError(f"{self.project.path.name} has no subject {subject!r}.")
            ids += theirs
        return list(dict.fromkeys(ids))

    def in_role(self, role: Role) -> tuple[int, ...]:
        """The ids of the scans that have a role."""
        return tuple(scan.id for scan in self.project.scans if scan.role == role)

    @property
    def scheme(self) -> Scheme:
        """Which landmarks are placed, and in what order. The project holds its text, so it travels with the project."""
        text = self.project.setting(SCHEME_SETTING)
        return built_in_scheme() if text is None else _parsed_scheme(text)

    @property
    def blind(self) -> bool:
        """Whether observers must not see proposals. No job then stores any."""
        return bool(self.project.setting(BLIND_SETTING))


@lru_cache(maxsize=4)
def _parsed_scheme(text: str) -> Scheme:
    return parse_scheme(text, "Custom")
