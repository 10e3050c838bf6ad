"""A small project whose probes come with landmarks, so that evaluating it needs no detection."""

from facelab.core.formats.tables import write_table
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.project.records import Role, ScanInfo
from facelab.core.simulation.face import make_face
from facelab.core.simulation.scanner import Scanner, head_pose, range_scan

PEOPLE = ("ann", "bob", "cy", "di")


def scanned(seed, expression="neutral", yaw=0, sitting=0):
    mesh, _, landmarks = make_face(seed, expression, spacing=3, sitting=sitting)
    pose = head_pose(yaw)
    scan, _ = range_scan(mesh, pose=pose, scanner=Scanner(2.0, noise=0.05, spikes=0, holes=0), seed=sitting)
    return scan, LandmarkSet.from_positions(MANUAL, pose(landmarks.positions(MANUAL)), Source.IMPORTED), pose


def add(project, name, subject, role, seed, expression="neutral", yaw=0, sitting=0, **attributes):
    mesh, landmarks, pose = scanned(seed, expression, yaw, sitting)
    frame = tuple(pose.inverse().matrix[:3].ravel().tolist())
    info = ScanInfo(name, subject, expression, role, attributes, file_name=f"{name}.ply", found_frame=frame)
    scan_id = project.add_scan(info, mesh).id
    project.save_landmarks(scan_id, landmarks)
    return scan_id


def fill(project):
    """Four people with two probes each, and one sure miss: `mislabelled` is filed under ann but shows bob."""
    with project.transaction():
        for seed, person in enumerate(PEOPLE):
            add(project, f"{person}_0", person, Role.GALLERY, seed)
            add(project, f"{person}_1", person, Role.PROBE, seed, sitting=1, site="north")
            add(project, f"{person}_2", person, Role.PROBE, seed, "sad", yaw=22, sitting=2, site="south")
        add(project, "mislabelled", "ann", Role.PROBE, 1, sitting=3, site="south")


def write_perfect_similarities(project, path, corner="probe"):
    probes, gallery = ([scan for scan in project.scans if scan.role == role] for role in (Role.PROBE, Role.GALLERY))
    rows = [[probe.file_name, *(float(probe.subject == scan.subject) for scan in gallery)] for probe in probes]
    write_table(path, [corner, *(scan.file_name for scan in gallery)], rows)
    return path
