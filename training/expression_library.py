"""Rebuild the built-in expression library: python -m training.expression_library ict_face_model.npz

Simulated people pull each expression. Their skin is tracked exactly, so no point slides as it does between two scans.
The action units of each expression are written beside it; the detail layer is made from those.
"""

import json
import sys
from pathlib import Path

import numpy as np

from facelab.core.expression.group import AVERAGE_OUTER, MODELLED, ControlGroup, Motion, Origin
from facelab.core.expression.library import write_group
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.derived import carry, complete
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.simulation.families import ICT
from facelab.core.simulation.heads import EXPRESSIONS, Person

OUT = Path(__file__).parent.parent / "resources" / "expression_library.json"
SUBJECTS = 10
USUAL = 0.9  # the mean strength at which a simulated person pulls an expression
SEED = 90_210  # none that a benchmark uses


def motions_of(person: Person, subject: str) -> list[Motion]:
    faces, vertices = person.family.faces, person.family.landmarks
    surface = GeodesicSurface(Mesh(person.neutral, faces))
    landmarks = complete(surface, LandmarkSet.from_positions(MANUAL, person.neutral[vertices], Source.IMPORTED))
    skin = surface.locator.closest(np.vstack([landmarks.require(MODELLED), carry(AVERAGE_OUTER, landmarks)]))
    frame = face_frame(landmarks)

    def tracked(expression: str) -> np.ndarray:
        # The skull is still, so there is no head movement to take out.
        corners = person.pose(expression)[faces[skin.faces]]
        return frame(np.einsum("nc,ncx->nx", skin.barycentric, corners))

    return [Motion(subject, name, frame(skin.points), tracked(name)) for name in EXPRESSIONS if name != "neutral"]


def main(model_file: str) -> None:
    model = ICT.load(model_file)
    people = [Person(model, np.random.default_rng([SEED, number])) for number in range(SUBJECTS)]
    motions = [motion for number, person in enumerate(people, 1) for motion in motions_of(person, f"model {number}")]
    write_group(OUT, ControlGroup(tuple(motions), Origin.BUILT_IN))
    usual = {
        name: {unit: round(USUAL * weight, 3) for unit, weight in each.items()}
        for name, each in EXPRESSIONS.items()
        if each
    }
    OUT.with_name("expression_units.json").write_text(json.dumps(usual, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
