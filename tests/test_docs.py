"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import facelab
from facelab.core.formats.scans import read_scan, write_scan
from facelab.core.workflows.demo import write_demo_scans

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
ELSEWHERE = ("datasets.md", "installing.md")  # their commands have tests of their own


def examples(page):
    """Python blocks whole, and each `facelab` line of a shell block as its arguments."""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE):
        if language == "python":
            yield block
        elif language == "sh":
            lines = block.replace("\\\n", " ").splitlines()
            yield from (shlex.split(line, comments=True)[1:] for line in lines if line.startswith("facelab "))


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A folder with the files that the examples name."""
    folder = tmp_path_factory.mktemp("sample")
    manifest = write_demo_scans(folder / "scans", people=3, controls=2, probes=2, spacing=2.5)
    for name, source in {
        "face.obj": "gallery",
        "before.ply": "gallery",
        "after.ply": "smile",
        "new.ply": "happy",
    }.items():
        write_scan(folder / name, read_scan(folder / "scans" / f"person01_{source}.ply").mesh)
    (folder / "capture").mkdir()
    mesh, rng = read_scan(folder / "after.ply").mesh, np.random.default_rng(0)
    for frame in range(3):
        write_scan(folder / "capture" / f"ann_f{frame}.ply", mesh.with_vertices(rng.normal(mesh.vertices, [0, 0, 0.7])))
    facelab.import_scans(folder / "study.h5", [manifest, folder / "before.ply", folder / "after.ply"])
    for name in ("other.h5", "copy.h5"):
        shutil.copy(folder / "study.h5", folder / name)
    with facelab.Project.open(folder / "study.h5") as ours, facelab.Project.open(folder / "copy.h5") as theirs:
        points = ours.landmarks(0)
        ours.save_landmarks(0, facelab.LandmarkSet(points.scaled(1.01).points, "A"), use=False)
        theirs.save_landmarks(0, points.scaled(0.99))
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name not in ELSEWHERE and any(examples(page))], ids=lambda page: page.name
)
def test_the_examples_run(page, sample, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(sample, tmp_path / "work"))
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, page.name, "exec"), {"__name__": __name__})
        else:
            outcome = cli(*example)
            assert outcome.code == 0, f"facelab {shlex.join(example)}\n{outcome.err}"


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
