"""Learning the face model from the heads of ICT-FaceKit and MakeHuman."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh
from scipy.ndimage import gaussian_filter

from facelab.core.geometry.depth import DepthMap, Grid, face_depth
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.registration import register, shape_of
from facelab.core.geometry.spline import ThinPlateSpline
from facelab.core.geometry.transform import Transform, fit_rigid, rotation
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.matching.face_model import (
    COARSE_MODES,
    COARSE_POINTS,
    IDENTITY_MODES,
    MOTION_MODES,
    POINTS,
    SENSOR_MODES,
    FaceModel,
    landmark_offsets,
)
from facelab.core.matching.protocol import Face
from facelab.core.matching.robust import Robust, enrolled
from facelab.core.simulation.families import ICT, MakeHuman
from facelab.core.simulation.heads import EXPRESSIONS, Family, Person
from facelab.core.simulation.scenes import scan_head
from facelab.core.simulation.shapes import Rng
from training.matcher.people import any_expression, unmodelled, unusual_person

CANDIDATES = Grid(left=-66, bottom=-84, spacing=3, rows=54, columns=45)
SMOOTH_FIELDS = ((0.65, 22.0), (0.3, 9.0))  # mm high and mm wide: how real faces differ beyond any of these heads
DEPTH_SHEAR = 0.025  # what a camera whose depths are 5% off does to a turned head
HEADS, MAKEHUMAN_SHARE = 1200, 0.15  # more of MakeHuman fitted real heads worse
SIZE_SPREAD = 0.06  # beside the adults' own, so that children are within reach


@dataclass(frozen=True)
class Draft(Robust):
    """The method with a model that is still being learned."""

    draft: FaceModel | None = None

    @property
    def model(self) -> FaceModel:
        assert self.draft is not None
        return self.draft


@dataclass(frozen=True, eq=False)
class Examples:
    """At c candidate points: the `normals` (c, 3), neutral `heads` (h, c, 3), and `motions` (m, c, 3).

    Each motion has the name of its expression, if any, and the (20, 3) `landmarks` of the face that made it.
    """

    normals: np.ndarray
    heads: np.ndarray
    motions: np.ndarray
    names: np.ndarray
    landmarks: np.ndarray


def learn_model(ict: ICT, makehuman: MakeHuman, rng: Rng, share: float) -> FaceModel:
    """From heads of which a `share` are MakeHuman's.

    The model at evenly spread points tells what each is worth; then it is made again, closer where that is more.
    """
    ict = replace(ict, mean=ict.mean - ict.mean[ict.landmarks[MANUAL.index("nose_tip")]])
    examples = _examples(ict, makehuman, share, rng)
    places = examples.heads.mean(0)
    even = _model(ict, examples, np.ones(len(places)), rng)
    return _model(ict, examples, _worth(ict, even, places, rng), rng)


def _examples(ict: ICT, makehuman: MakeHuman, share: float, rng: Rng) -> Examples:
    """Of both families, whose points correspond where a spline through the landmarks lays one mean on the other."""
    grid = CANDIDATES
    view = (grid.left, grid.bottom), grid.spacing, (grid.rows, grid.columns)
    spline = ThinPlateSpline.fit(makehuman.mean[makehuman.landmarks], ict.mean[ict.landmarks], smoothing=5.0)
    depth, seen = rasterize(ict.mean, ict.faces, *view)
    their_depth, their_seen = rasterize(spline(makehuman.mean), makehuman.faces, *view)
    x, y = np.moveaxis(grid.points(), 2, 0)
    oval = np.abs(x / 66) ** 2.5 + np.where(y > 5, np.abs((y - 5) / 70) ** 3, np.abs((y - 5) / 86) ** 1.8) < 1
    used = oval & (depth > -80) & (np.abs(their_depth - depth) < 15)
    corners = ict.faces[seen[used]]
    normals, mean = Mesh(ict.mean, ict.faces).vertex_normals[corners].mean(1), ict.mean[corners].mean(1)
    parts = (
        _family_examples(ict, corners, mean, 1 - share, rng),
        _family_examples(makehuman, makehuman.faces[their_seen[used]], mean, share, rng),
    )
    joined = (np.array(ours + theirs) for ours, theirs in zip(*parts, strict=True))
    return Examples(normals / np.linalg.norm(normals, axis=1, keepdims=True), *joined)


def _family_examples(family: Family, corners: np.ndarray, mean: np.ndarray, share: float, rng: Rng) -> tuple[list, ...]:
    """The heads, motions, names and landmarks of `Examples`, at the middles of some triangles, laid on a `mean`."""
    # The landmarks come along as further points, to learn what they give away of an expression.
    count, along = len(corners), np.vstack([corners, np.tile(family.landmarks[:, None], 3)])
    sparse = replace(family, units=family.units[:, along].mean(2))
    heads, motions, names, landmarks = [], [], [], []
    for _ in range(round(share * HEADS)):
        person = unusual_person(family, rng, rng.uniform(3, 18) if rng.random() < 0.1 else rng.uniform(18, 85))
        neutral = person.neutral[along].mean(1)
        placing = fit_rigid(neutral[:count], mean)
        heads.append(placing(neutral[:count]).astype("f4"))
        person.family, person.neutral, person.gain = sparse, neutral, person.gain[along].mean(1)
        for name in rng.choice(list(EXPRESSIONS), 3):
            named = rng.random() < 0.5
            motion = person.pose(name if named else any_expression(family, rng, name)) - person.pose("neutral")
            motion = (motion + unmodelled(motion, neutral, rng, 0.5)) @ placing.rotation.T
            motions.append(motion[:count].astype("f4"))
            names.append(name if named else "")
            landmarks.append((placing(neutral) + motion)[count:])
    return heads, motions, names, landmarks


def _model(ict: ICT, examples: Examples, worth: np.ndarray, rng: Rng) -> FaceModel:
    chosen = _spread(examples.heads.mean(0), worth)
    heads, motions, normals = examples.heads[:, chosen], examples.motions[:, chosen], examples.normals[chosen]
    points = heads.mean(0)
    observed = _as_observed(motions, normals)
    # The division keeps the jaw from taking all the modes.
    weights = _principal(observed / np.sqrt(observed.std(0) + 0.3), MOTION_MODES) * np.sqrt(len(motions))
    moving = np.tensordot(weights.T, motions, 1) / len(motions)

    apart = np.linalg.norm(points[:, None] - points, axis=2)
    fields = [_smooth_fields(points, height, width)[..., None] * normals for height, width in SMOOTH_FIELDS]
    varied = np.concatenate([(heads - points) / np.sqrt(len(heads)), [SIZE_SPREAD * points], *fields])
    identity = np.tensordot(_principal(_as_observed(varied, normals), IDENTITY_MODES).T, varied, 1)[::-1]
    flat = identity.reshape(IDENTITY_MODES, -1)
    shear = DEPTH_SHEAR * (points - points.mean(0))[:, ::-1] * [1, 0, 1]
    modes = np.concatenate([moving, _blur_modes(ict, points, rng)[..., None] * normals, [shear], identity])
    model = FaceModel(
        points=points,
        modes=modes.astype(np.float16).astype(np.float32),
        worth=(worth[chosen] / worth[chosen].mean()).astype(np.float32),
        areas=np.sort(((points[:, None, :2] - points[:, :2]) ** 2).sum(2))[:, 1:5].mean(1),
        neighbours=np.argsort(apart)[:, :9].astype(np.int16),
        coarse_neighbours=np.argsort(apart[:COARSE_POINTS, :COARSE_POINTS])[:, :5].astype(np.int16),
        growth=np.linalg.solve(flat @ flat.T + 10 * np.eye(IDENTITY_MODES), flat @ points.ravel()),
        expressions=np.array(list(EXPRESSIONS)),
        expression_weights=np.array([weights[examples.names == name].mean(0) for name in EXPRESSIONS]),
        landmark_regression=np.empty(0),
    )
    clicked = examples.landmarks + rng.normal(0, 2, examples.landmarks.shape)
    framed = [face_frame(LandmarkSet.from_positions(MANUAL, each, Source.DETECTED))(each) for each in clicked]
    offsets = [landmark_offsets(each)[1] for each in framed]
    return replace(model, landmark_regression=np.linalg.lstsq(offsets, weights[:, :COARSE_MODES], rcond=1e-3)[0])


def _spread(places: np.ndarray, density: np.ndarray) -> list[int]:
    """The points that the model uses, each the furthest from those before it, closer where `density` is high."""
    order, gaps = [int(density.argmax())], np.full(len(places), np.inf)
    while len(order) < POINTS:
        gaps = np.minimum(gaps, ((places - places[order[-1]])[:, :2] ** 2).sum(1))
        order.append(int((gaps * density).argmax()))
    return order


def _as_observed(shifts: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """(m, 4 n) from displacements (m, n, 3): a fit sees mostly their part along the normal."""
    return np.hstack([(shifts * normals).sum(2), 0.22 * shifts.reshape(len(shifts), -1)]).astype(np.float32)


def _principal(rows: np.ndarray, count: int) -> np.ndarray:
    """(m, count): the unit mixtures of the rows that give their largest principal components."""
    return eigh(rows @ rows.T, subset_by_index=(len(rows) - count, len(rows) - 1))[1][:, ::-1]


def _smooth_fields(points: np.ndarray, height: float, width: float, count: int = 200) -> np.ndarray:
    """(count, n): the main modes of a Gaussian process that is mostly the same on both sides of the face."""
    near, mirrored = (((points[:, None] * side - points) ** 2).sum(2) for side in ([1, 1, 1], [-1, 1, 1]))
    variances, axes = np.linalg.eigh(np.exp(-near / (2 * width**2)) + 0.8 * np.exp(-mirrored / (2 * width**2)))
    return (height * axes[:, -count:] * np.sqrt(np.maximum(variances[-count:], 0))).T


def _blur_modes(ict: ICT, points: np.ndarray, rng: Rng, views: int = 80) -> np.ndarray:
    """(SENSOR_MODES - 1, n): how a sensor that blurs its own picture moves the surface outward, from any side."""
    grid, sharp = Grid(-120, -120, 2, 120, 120), face_depth(Mesh(ict.mean, ict.faces), Transform(), smoothing=0)
    shape, errors = shape_of(sharp.sample(points)), []
    for _ in range(views):
        turn = Transform(rotation(rng.uniform(-50, 50), rng.normal(0, 10), 0))
        depth = rasterize(turn(ict.mean), ict.faces, (grid.left, grid.bottom), grid.spacing, (grid.rows, grid.columns))[
            0
        ]
        seen, blur = depth > -130, rng.uniform(0.5, 2.4)
        depth = gaussian_filter(np.where(seen, depth, 0), blur) / (gaussian_filter(1.0 * seen, blur) + 1e-9)
        scan = DepthMap(np.where(seen, depth, np.nan), seen, grid).mesh()
        errors.append(-register(shape, face_depth(scan, turn.inverse(), smoothing=1.5), None, ()).residuals)
    clipped = np.clip(np.nan_to_num(errors), -3, 3) / np.sqrt(views)
    return _principal(clipped, SENSOR_MODES - 1).T @ clipped


def _worth(ict: ICT, model: FaceModel, places: np.ndarray, rng: Rng, people: int = 120) -> np.ndarray:
    """A point is worth as much as it disagrees more between two people than between two scans of one."""
    method = Draft(draft=model)

    def scanned(person: Person, expression: str, reach: float) -> Face:
        scan = scan_head(person.head(expression), rng, yaw=rng.uniform(-reach, reach), dressed=rng.random() < 0.3)
        return Face(scan.mesh, LandmarkSet.from_positions(MANUAL, rng.normal(scan.landmarks), Source.DETECTED))

    gains, last = [], None
    for person in (Person(ict, rng) for _ in range(people)):
        own = enrolled(method.prepare(scanned(person, "neutral", 10)))
        for expression in rng.choice(list(EXPRESSIONS), 2 if last else 0):
            probe = method.prepare(scanned(person, expression, 40))
            squares = np.array([method.residuals(probe, scan) ** 2 for scan in (own, last)])
            gains.append(np.diff(squares / (squares + method.tolerance**2), axis=0)[0])
        last = own
    apart = [((places[:, None] * side - model.points)[..., :2] ** 2).sum(2) for side in ([1, 1, 1], [-1, 1, 1])]
    near = sum(np.exp(-each / (2 * 4**2)) for each in apart)
    return np.maximum(near @ np.nansum(gains, 0) / (near @ np.isfinite(gains).sum(0)), 0.01) ** 0.75
