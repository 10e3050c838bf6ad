"""Enrolling a project's gallery with a method: ahead of time when landmarks are detected, or for a search."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from facelab.core.detection.quality import COVERED_SHARE
from facelab.core.errors import FaceLabError
from facelab.core.matching.methods import METHODS, method_name
from facelab.core.matching.protocol import Arrays, Method, stacked
from facelab.core.progress import Progress, parallel_map
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study

if TYPE_CHECKING:
    from facelab.core.expression.group import ControlGroup

_COVERED = "covered share"  # kept beside what a method enrols, under a name that no method would choose


@dataclass(frozen=True, eq=False)
class Gallery:
    """What `Method.index` made of the scans `ids`; `failures` says by id why others are not among them.

    `covered` gives, by id, the share of the face that is behind something, for the scans where that is much.
    """

    ids: list[int]
    index: Any
    failures: dict[int, str]
    covered: dict[int, float]


def enrol(
    study: Study,
    method: Method,
    ids: Sequence[int],
    controls: "ControlGroup | None",
    progress: Progress,
    *,
    keep: bool = True,
    map_scans: Callable[..., Iterator[Arrays | str]] = parallel_map,
) -> Gallery:
    """A `packed` method's templates are read from the project, and those it lacks are added if `keep`.

    `map_scans` stands in for `parallel_map`, for a caller that has more to do while each scan is in memory.
    """
    name, keys = method_name(method), [study.scan(scan_id).face_key() for scan_id in ids]
    # Nothing tells when a researcher has edited their class, so its results are never reused.
    packed = method.packed and name in METHODS
    slot, inputs = (f"gallery-{name}", None), (method.settings, controls and controls.key)
    stored = (study.cache.find(slot, inputs) if packed else None) or {"keys": np.array([])}
    stored_keys = [key.decode() for key in stored.pop("keys").tolist()]
    if stored_keys == keys:
        return _indexed(method, list(ids), stored, {})
    rows = {key: row for row, key in enumerate(stored_keys)}

    def template(scan: Scan) -> Arrays | str:
        try:
            face = scan.face(controls)
            return {**method.enrol(face), _COVERED: np.array(face.quality.covered if face.quality else 0.0)}
        except FaceLabError as error:
            return str(error)

    new = [position for position, key in enumerate(keys) if key not in rows]
    scans = [study.scan(ids[position]) for position in new]
    made = dict(zip(new, map_scans(template, scans, progress, "Enrolling the gallery"), strict=True))
    templates = [
        made[position] if position in made else {part: array[rows[key]] for part, array in stored.items()}
        for position, key in enumerate(keys)
    ]
    failures = {scan_id: each for scan_id, each in zip(ids, templates, strict=True) if isinstance(each, str)}
    enrolled = [each for each in templates if not isinstance(each, str)]
    if not enrolled:
        raise FaceLabError(f"No gallery scan could be used. {study.project.info(ids[0]).name}: {failures[ids[0]]}")
    if any(len({np.shape(each[part]) for each in enrolled}) > 1 for part in enrolled[0]):
        raise FaceLabError(f"The arrays that {name} enrols must have the same shape for every scan.")
    arrays = stacked(enrolled)
    good = [position for position, scan_id in enumerate(ids) if scan_id not in failures]
    if packed and keep and not set(good).isdisjoint(new):
        study.cache.put(slot, inputs, arrays | {"keys": np.array(keys, "S")[good]})
    return _indexed(method, [ids[position] for position in good], arrays, failures)


def _indexed(method: Method, ids: list[int], arrays: Arrays, failures: dict[int, str]) -> Gallery:
    shares = arrays[_COVERED]
    covered = {ids[row]: float(shares[row]) for row in np.flatnonzero(shares > COVERED_SHARE)}
    return Gallery(ids, method.index({name: arrays[name] for name in arrays if name != _COVERED}), failures, covered)
