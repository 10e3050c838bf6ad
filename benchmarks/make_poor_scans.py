"""Sets of poor scans for the matching benchmark, in the layout of make_scans.py.

depth-camera  gallery and probes from a consumer sensor, with hair and shoulders; probes turn up to 45 degrees
frames        the same, with ten frames of each probe, NAME_f0 and on, as the head drifts
stereo        coarse meshes with holes, some of half a face; the gallery frowns and the probes smile
covered       every probe, and one gallery scan in ten, behind a hand, a mask, glasses, hair or a patch
"""

from pathlib import Path
from typing import Any

import numpy as np

from facelab.core.formats.scans import write_scan
from facelab.core.formats.tables import write_table
from facelab.core.geometry.mesh import Mesh
from facelab.core.simulation.heads import EXPRESSIONS, Family, Head, Person
from facelab.core.simulation.props import COVERS
from facelab.core.simulation.scenes import scan_head

KINDS = ("depth-camera", "frames", "stereo", "covered")


class _SameScene(np.random.Generator):
    """Draws the same sensor, hair and clothes for each frame of a capture, and new noise for its pixels."""

    def __init__(self, seed: int, frame: int) -> None:
        super().__init__(np.random.PCG64(seed))
        self._noise = np.random.default_rng([seed, frame])

    def standard_normal(self, *arguments: Any, **options: Any) -> Any:
        return self._noise.standard_normal(*arguments, **options)


def write_set(out: Path, kind: str, family: Family, seed: int, people: int, strangers: int) -> None:
    """Everybody gives three probes, or one capture of frames. All are adults."""
    (out / "scans").mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(people + strangers):
        rng = np.random.default_rng([seed, number])
        person, subject = Person(family, rng, age=rng.uniform(18, 80)), f"p{number:04d}"
        for take in range(number >= people, 2 if kind == "frames" else 4):
            expression = str(rng.choice(list(EXPRESSIONS))) if take else "neutral"
            if kind == "stereo":
                expression = str(rng.choice(["smile", "happy"] if take else ["angry", "sad"]))
            meshes = _capture(person.head(expression), kind, bool(take), rng)
            for frame, mesh in enumerate(meshes):
                name = f"scans/{subject}_{take}{f'_f{frame}' * (len(meshes) > 1)}.ply"
                write_scan(out / name, mesh)
                rows.append([name, subject, expression, "probe" if take else "gallery"])
    write_table(out / "unlabelled.csv", ["file", "subject", "expression", "role"], rows)


def _capture(head: Head, kind: str, probe: bool, rng: np.random.Generator) -> list[Mesh]:
    if kind == "stereo":
        return [scan_head(head, rng, "stereo", yaw=rng.uniform(-15, 15), cropped=rng.random() < 0.3).mesh]
    if kind == "covered":
        cover = str(rng.choice(list(COVERS))) if probe or rng.random() < 0.1 else None
        return [scan_head(head, rng, "laser", yaw=rng.uniform(-12, 12), cover=cover).mesh]
    seed, start = int(rng.integers(1 << 60)), rng.uniform(-1, 1, 2) * ([45, 15] if probe else [6, 6])
    turns = start + np.cumsum(rng.normal(0, 2, (10 if probe and kind == "frames" else 1, 2)), axis=0)
    return [
        scan_head(head, _SameScene(seed, frame), "depth-camera", yaw=yaw, pitch=pitch, dressed=True).mesh
        for frame, (yaw, pitch) in enumerate(turns)
    ]
