"""A project in a folder that others write to."""

import errno
import os
import shutil
import subprocess
import sys

import pytest

from facelab.core.errors import ProjectBusyError, ProjectChangedError
from facelab.core.landmarks.sets import Landmark, LandmarkSet
from facelab.core.project.store import Project
from tests.expression.people import add_face

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and locks")
MINE, THEIRS = Landmark.at([1, 2, 3]), Landmark.at([4, 5, 6])


def place(project, scan_id, **points):
    project.save_landmarks(scan_id, project.landmarks(scan_id).updated(points))


@pytest.fixture
def theirs(project, tmp_path):
    """A colleague's later copy, with another point and another scan."""
    add_face(project, 0, marked=False)
    with Project.open(shutil.copy(project.path, tmp_path / "theirs.h5")) as copy:
        place(copy, 0, chin=THEIRS)
        add_face(copy, 1, marked=False)
    return copy.path


@pytest.mark.parametrize("arrive", [shutil.copyfile, shutil.copy2, pytest.param(shutil.move, marks=posix)])
def test_a_copy_that_arrives_is_left_whole_and_the_edits_can_be_saved_elsewhere(arrive, project, theirs, tmp_path):
    place(project, 0, nasion=MINE)
    content, path = theirs.read_bytes(), project.path
    arrive(theirs, path)
    for change in (lambda: place(project, 0, nose_tip=MINE), project.save, project.compact):
        with pytest.raises(ProjectChangedError, match="another program"):
            change()
    project.save_cached({("result", None): b"1"})
    assert project.unsaved and len(project.mesh(0).faces) == project.info(0).triangles
    project.save_as(tmp_path / "rescued.h5")
    assert path.read_bytes() == content
    with Project.open(tmp_path / "rescued.h5", read_only=True) as rescued:
        assert rescued.landmarks(0).points.items() >= {"nasion": MINE, "nose_tip": MINE}.items()


def test_a_copy_that_arrives_in_mid_change_is_left_whole(project, theirs):
    with pytest.raises(ProjectChangedError), project.transaction():
        place(project, 0, nasion=MINE)
        shutil.copyfile(theirs, project.path)
    assert project.landmarks(0).points == {"chin": THEIRS, "nasion": MINE}
    assert project.path.read_bytes() == theirs.read_bytes()


def test_edits_wait_for_a_copy_that_is_still_arriving(project, theirs):
    place(project, 0, nasion=MINE)
    project.path.write_bytes(theirs.read_bytes()[:5000])
    with pytest.raises(ProjectChangedError):
        place(project, 0, nose_tip=MINE)
    assert project.unsaved
    shutil.copyfile(theirs, project.path)
    assert project.landmarks(0).points == {"chin": THEIRS, "nasion": MINE}


def test_points_never_land_on_another_scan_that_has_the_same_id_in_the_copy(project, theirs):
    place(project, add_face(project, 2, marked=False), nasion=MINE)
    shutil.copyfile(theirs, project.path)
    with pytest.raises(ProjectChangedError):
        project.save_landmarks(1, LandmarkSet({"chin": MINE}))
    assert project.info(1).name == "p1_neutral" and not project.landmarks(1).points


@posix
def test_a_lock_file_that_only_its_owner_may_write_still_locks(project):
    lock = project.path.with_name(".project.h5.lock")
    assert lock.stat().st_mode & 0o666 == 0o666
    lock.chmod(0o444)
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if unprivileged and not shutil.which("setpriv"):
        pytest.skip("root ignores permissions")
    script = "import sys, pathlib, facelab.core.project.lock as lock; lock.WriteLock(pathlib.Path(sys.argv[1]))"
    command = [*unprivileged, sys.executable, "-c", script, project.path]
    assert "another FaceLab window" in subprocess.run(command, capture_output=True, text=True).stderr
    project.close()
    assert subprocess.run(command).returncode == 0


@posix
@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_without_locks_it_works_and_the_second_to_write_is_stopped(code, project, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    with pytest.raises(ProjectBusyError):
        Project.open(project.path, wait=0)
    monkeypatch.setattr("fcntl.flock", refuse)
    with Project.open(project.path) as second:
        second.save_setting("by", "second")
    with pytest.raises(ProjectChangedError):
        project.save_setting("by", "first")
    with Project.open(project.path, read_only=True) as reader:
        assert reader.setting("by") == "second"
