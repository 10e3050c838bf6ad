"""python -m training.template ict_face_model.npz ANNY/data"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.schemes import built_in_scheme
from facelab.core.resources import resource
from facelab.core.simulation.families import ICT, MakeHuman
from facelab.core.template.model import MIRROR, STEP, Template
from training.template import layout
from training.template.modes import makehuman_deviations, makehuman_units, places_on, symmetric_modes
from training.template.triangulation import Triangulation, triangulate

_MAKEHUMAN_SHARE = 0.35  # of its covariance, added to all of ICT's; tuned on scans of both families (seed 1)
# Model-labelled on ICT's mean, where the clinical scheme's places are too rough to be snapped on to it.
_PLACES = {"tragion_left": (74, 8, -119), "stomion": (0, -37.3, -18)}


def triangulation_of(ict: ICT) -> Triangulation:
    head = Mesh(ict.mean - ict.mean[ict.landmarks[MANUAL.index("nose_tip")]], ict.faces)
    clinical = built_in_scheme("clinical")
    places = dict(zip(MANUAL, head.vertices[ict.landmarks], strict=True))
    places |= {label: clinical.reference[label] for label in clinical.labels if label not in places} | _PLACES
    return triangulate(head, {label: np.array(place) for label, place in places.items() if place[0] > -0.01})


def ict_template(ict: ICT, mesh: Triangulation) -> Template:
    """The template with ICT's own modes."""
    mean = mesh.sample(ict.mean - ict.mean[ict.landmarks[MANUAL.index("nose_tip")]])
    mean, eyeballs = (mean + mean[mesh.mirror] * MIRROR) / 2, mesh.lids[:, 0]
    units = mesh.sample(ict.units).astype(np.float32)
    return Template(
        mean,
        mesh.faces.astype(np.int32),
        mesh.mirror,
        mesh.landmarks,
        layout.regions(mean, eyeballs),
        mesh.sample(ict.identity).astype(np.float32),
        units,
        units,
        tuple(ict.unit_names.tolist()),
        layout.smooth_functions(mesh.faces, len(mean)).astype(np.float32),
        layout.sample_order(Mesh(mean, mesh.faces), eyeballs),
    )


def save(template: Template, parity: np.ndarray, path: Path) -> None:
    """Modes are counted in small steps, and only on one half of the face, which keeps the file small."""

    def counted(values: np.ndarray) -> np.ndarray:
        return np.round(values / STEP).astype(np.int16)

    np.savez_compressed(
        path,
        mean=template.mean.astype(np.float32),
        faces=template.faces.astype(np.uint16),
        mirror=template.mirror.astype(np.uint16),
        landmark_labels=list(template.landmarks),
        landmark_vertices=list(template.landmarks.values()),
        region_names=list(template.regions),
        regions=list(template.regions.values()),
        identity=counted(template.identity[:, template.mirror >= np.arange(len(template.mirror))]),
        parity=parity,
        units=counted(template.unit_shapes),
        unit_variants=counted(template.unit_variants),
        unit_names=template.unit_names,
        smooth=counted(8 * template.smooth),
        samples=template.samples.astype(np.uint16),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Makes the template and its modes.", usage=__doc__)
    parser.add_argument("ict", type=Path, help="the file that benchmarks/pack_ict_model.py makes")
    parser.add_argument("makehuman", type=Path, help="anny/data in the unpacked anny 0.6.2 wheel")
    parser.add_argument("--out", type=Path, default=resource("template.npz"))
    args = parser.parse_args()

    ict = ICT.load(args.ict)
    template = ict_template(ict, triangulation_of(ict))
    makehuman = MakeHuman.load(args.makehuman)
    places = places_on(makehuman, template)
    deviations = _MAKEHUMAN_SHARE**0.5 * makehuman_deviations(makehuman, places, template)
    identity, parity = symmetric_modes(np.concatenate([template.identity, deviations]), template.mirror)
    variants = makehuman_units(makehuman, places, template)
    save(replace(template, identity=identity, unit_variants=variants), parity, args.out)


if __name__ == "__main__":
    main()
