import json
import shutil

import numpy as np
import pytest

import facelab
from facelab.core.errors import FaceLabError
from facelab.core.formats.scans import write_scan
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.registration import register, shape_of
from facelab.core.landmarks.labels import MANUAL
from facelab.core.matching.methods import make_method
from facelab.core.matching.protocol import Face
from facelab.core.project.records import Role
from facelab.core.simulation.face import make_face
from facelab.core.simulation.heads import Head
from facelab.core.simulation.scanner import Scanner, head_pose, range_scan
from facelab.core.simulation.scenes import scan_head
from facelab.core.study.study import Study
from facelab.core.workflows.exchange.scans import load_scan
from facelab.core.workflows.recognition.frames import load_capture
from facelab.core.workflows.recognition.verdicts import decide

NAMES = ("ann", "bob", "cy", "dee")


def frame(seed, number=0, noise=1.8):
    mesh = make_face(seed, spacing=2.5, sitting=1)[0]
    return range_scan(mesh, pose=head_pose(12 + 3 * number, 5), scanner=Scanner(2.1, noise), seed=number)[0]


def covered(seed, cover, sitting=1):
    """Everybody gets the very same cover."""
    mesh, _, landmarks = make_face(seed, spacing=2.5, sitting=sitting)
    head = Head(np.vstack([mesh.vertices, landmarks.positions(MANUAL)]), mesh.faces, len(mesh.vertices) + np.arange(20))
    return scan_head(head, np.random.default_rng(3), "laser", cover=cover).mesh


def written(path, mesh):
    path.parent.mkdir(exist_ok=True)
    write_scan(path, mesh)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("poor")
    files = [written(folder / f"{name}.ply", make_face(seed, spacing=2)[0]) for seed, name in enumerate(NAMES)]
    facelab.import_scans(folder / "study.h5", files, role="gallery")
    for number in range(5):
        written(folder / "frames" / f"bob_f{number}.ply", frame(1, number))
    return folder


@pytest.fixture
def path(folder, tmp_path):
    return shutil.copy(folder / "study.h5", tmp_path / "study.h5")


@pytest.mark.parametrize("cover", ["hand", "mask", "glasses", "hair"])
def test_a_cover_hides_nobody_and_makes_no_two_people_alike(path, tmp_path, cover):
    assert facelab.identify(path, written(tmp_path / "cy.ply", covered(2, cover))).candidates[0].subject == "cy"
    facelab.import_scans(path, written(tmp_path / "eve.ply", covered(8, cover, 0)), role="gallery")
    assert not facelab.verify(path, written(tmp_path / "other.ply", covered(9, cover)), "eve").accepted


def test_enrolling_a_covered_scan_says_so(path, folder, tmp_path, cli):
    note = "Partly covered in the gallery: eve ("
    assert note in cli("import", path, written(tmp_path / "eve.ply", covered(8, "mask")), "--role", "gallery").err
    assert note in cli("identify", path, folder / "ann.ply").err
    assert note not in cli("verify", path, folder / "ann.ply", "ann").err
    facelab.import_scans(path, folder / "frames" / "bob_f0.ply", role="probe")
    assert note in cli("match", path).err


def test_the_papers_methods_put_no_control_point_on_a_cover(tmp_path):
    face = load_scan(written(tmp_path / "scan.ply", covered(2, "glasses"))).face()
    points = face.frame.inverse()(make_method("rigid").prepare(face).shape.points.T)
    assert face.quality.covered > 0.2
    assert (face.quality.not_skin(points) > 0.5).mean() < 0.1


def test_a_poor_probe_that_misses_is_undecided_with_the_reason(path, folder, tmp_path, cli):
    found = json.loads(cli("identify", path, folder / "frames" / "bob_f0.ply", "--threshold", 0.01, "--json").out)
    assert (found["verdict"], found["reason"], found["accepted"]) == ("undecided", "too noisy", False)
    masked = written(tmp_path / "masked.ply", covered(1, "mask"))
    assert cli("verify", path, masked, "bob", "--threshold", 0.01).out.startswith("Undecided: too little seen")
    assert facelab.identify(path, folder / "ann.ply", "rigid").reason == "no threshold"


def test_a_method_that_cannot_rule_out_calls_only_good_scans_strangers(folder):
    good, noisy = load_scan(folder / "ann.ply"), load_scan(folder / "frames" / "bob_f0.ply")
    verdicts = [
        decide(make_method("rigid"), np.array([2.0]), 1.0, *pair).verdict for pair in [(good, good), (good, noisy)]
    ]
    assert verdicts == ["stranger", "undecided"]


def test_fused_frames_are_closer_to_the_true_face_than_one(path, folder, cli):
    one, fused = folder / "frames" / "bob_f0.ply", folder / "frames"
    true = Face(*make_face(1, spacing=2.5, sitting=1)[::2]).depth
    points = true.sample(np.random.default_rng(0).uniform(-45, 45, (500, 2)))
    errors = [register(shape_of(points), load_capture(files)[0].face().depth).rms for files in (one, fused)]
    assert errors[1] < 0.85 * errors[0]
    found = facelab.identify(path, fused)
    assert (found.verdict, found.candidates[0].subject) == ("match", "bob")
    assert cli("verify", path, *fused.iterdir(), "bob").out.startswith("Accepted as bob")


def test_bad_frames_are_left_out_by_name_and_mixed_people_are_refused(path, folder, tmp_path):
    wall = written(tmp_path / "wall.ply", Mesh(np.array([[0, 0, 0], [90, 0, 0], [0, 90, 0]]), np.array([[0, 1, 2]])))
    found = facelab.identify(path, [folder / "frames", wall, folder / "dee.ply"])
    assert (found.verdict, found.candidates[0].subject) == ("match", "bob")
    assert [note.split(" was left out")[0] for note in found.notes] == ["wall.ply", "dee.ply"]
    with pytest.raises(FaceLabError, match="different faces"):
        facelab.identify(path, [folder / "ann.ply", folder / "cy.ply"])
    with pytest.raises(FaceLabError, match="None of the frames"):
        facelab.identify(path, [wall, tmp_path / "missing.ply"])


def test_a_projects_frames_become_one_scan_with_their_labels(path, folder, cli):
    facelab.import_scans(path, folder / "frames", subject="bob", role="probe")
    assert cli("trim", path, "--to-face").code == 0
    assert cli("fuse", path, *(f"bob_f{number}" for number in range(5))).out == "Fused 5 frames into bob_fused.\n"
    run = facelab.match(path)
    with Study.open(path, write=False) as study:
        assert [study.scan(probe).name for probe in run.info.probes] == ["bob_fused"]
        assert study.scan("bob_fused").info.subject == NAMES[run.scores.argmin()] == "bob"
    with pytest.raises(FaceLabError, match="different people: ann, bob"):
        facelab.fuse(path, ["bob_f0", "ann"])
    with pytest.raises(FaceLabError, match="at least two"):
        facelab.fuse(path, "bob_f0")


def test_frames_in_metres_are_fused_into_a_gallery_scan_of_true_size(path, folder, tmp_path, cli):
    files = [tmp_path / "capture" / f"{number}.ply" for number in range(3)]
    for number, file in enumerate(files):
        written(file, (mesh := frame(6, number)).with_vertices(mesh.vertices / 1000))
    scan = facelab.fuse(path, tmp_path / "capture", name="eve", role="gallery")
    assert (scan.subject, scan.role, scan.units) == ("eve", Role.GALLERY, "m")
    assert facelab.verify(path, written(tmp_path / "eve.ply", frame(6, 9, 0.2)), "eve").accepted
    facelab.import_scans(path, folder / "ann.ply", role="probe")
    assert cli("match", path, "--scores", files[0]).code == 1  # no output replaces a frame
