"""From a database's folder to the report, by the commands in docs/datasets.md."""

import gzip
import json
import re
import shlex
import struct
from pathlib import Path

import numpy as np
import pytest

from facelab.core.geometry.raster import rasterize
from facelab.core.project.store import Project
from facelab.core.simulation.face import make_face
from facelab.core.simulation.scanner import head_pose

PAGE = Path(__file__).parents[2] / "docs" / "datasets.md"
ROWS, COLUMNS, SPACING = 130, 110, 1.6


def range_image(seed, expression, sitting, yaw=0):
    """(3, rows, columns), bottom row first, NaN for the background; the face is 1.5 m from the scanner."""
    mesh = make_face(seed, expression, spacing=2.5, sitting=sitting)[0]
    depth, _ = rasterize(head_pose(yaw)(mesh.vertices), mesh.faces, (-88, -100), SPACING, (ROWS, COLUMNS))
    y, x = np.indices(depth.shape) * SPACING
    return np.where(np.isnan(depth), np.nan, np.array([x - 88, y - 100, depth - 1500]))


def write_abs(path, image):
    planes = [~np.isnan(image[2, ::-1]) * 1, *np.nan_to_num(image[:, ::-1], nan=-999999).round(3)]
    lines = [" ".join(map(str, plane.ravel().tolist())) for plane in planes]
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "\n".join([f"{ROWS} rows", f"{COLUMNS} columns", "pixels (flag X Y Z):", *lines, ""])
    path.write_bytes(gzip.compress(text.encode(), 1))


def write_bnt(path, image):
    planes = np.concatenate([np.nan_to_num(image, nan=-1e9), np.zeros((2, ROWS, COLUMNS))]).astype("<f8")
    photograph = path.with_suffix(".png").name.encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    header = struct.pack("<HHdH", ROWS, COLUMNS, -1e9, len(photograph)) + photograph + struct.pack("<I", planes.size)
    path.write_bytes(header + planes.tobytes())


def write_frgc(root, system="", emotions=True):
    recordings, signatures = [], []
    # The earliest neutral scan is not the first by name, nor is the first by name neutral.
    sittings = [("smile", "Happiness", "10/07/2003"), ("neutral", "BlankStare", "02/03/2004")]
    sittings.append(("neutral", "BlankStare", "11/04/2003"))
    for seed, subject in enumerate(["02463", "04200", "04201"]):
        for take, (expression, emotion, date) in enumerate(sittings):
            file = f"nd1/{'Fall2003' if '2003' in date else 'Spring2004'}range/{subject}d{500 + 2 * take}.abs.gz"
            write_abs(root / file, range_image(seed, expression, take))
            recording = f"nd1R{seed}{take}"
            recordings.append(
                f'<Recording recording_id="{recording}" subject_id="nd1S{subject}" capturedate="{date} 10:00:00">'
                + f'<Emotion type="{emotion}"/>' * emotions
                + "</Recording>"
            )
            signatures.append(f'<presentation name="{recording}" modality="face" file-name="{file}"/>')
    for file, lines in ("metadata/FRGC_2.0_Metadata.xml", recordings), ("signature_sets/all.xml", signatures):
        path = root / "BEE_DIST" / system / "FRGC2.0" / file
        path.parent.mkdir(parents=True)
        path.write_text(f"<all>{''.join(lines)}</all>")


def write_bosphorus(root):
    sittings = {"E_HAPPY_0": ("smile", 0), "N_N_0": ("neutral", 0), "YR_R20_0": ("neutral", 20)}
    for seed in range(3):
        for take, (name, (expression, yaw)) in enumerate(sittings.items()):
            write_bnt(root / f"bs00{seed}" / f"bs00{seed}_{name}.bnt", range_image(seed, expression, take, yaw))


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Runs the page's commands for one project, and returns the last one's JSON and the gallery."""
    monkeypatch.chdir(tmp_path)

    def run(project):
        *first, last = map(shlex.split, re.findall(rf"^facelab (\w+ {project} .*)$", PAGE.read_text("utf-8"), re.M))
        for command in *first, [*last, "--json"]:
            outcome = cli(*command)
            assert outcome.code == 0, outcome.err
        with Project.open(project, read_only=True) as opened:
            return json.loads(outcome.out), [opened.info(scan_id).name for scan_id in opened.runs[0].gallery]

    return run


def probes(groups):
    return {name: figures["probes"] for name, figures in groups.items()}


def test_frgc(follow, tmp_path):
    write_frgc(tmp_path / "FRGC-2.0-dist")
    result, gallery = follow("frgc.h5")
    assert sorted(gallery) == ["02463d504", "04200d504", "04201d504"]
    assert (result["rank1"], result["probes"], result["failed"]) == (1, 6, 0)
    assert probes(result["by"]["expression"]) == {"neutral": 3, "happiness": 3}
    assert "happiness" in (tmp_path / "frgc.html").read_text("utf-8")


def test_frgc_as_it_unpacks_on_linux_with_no_expressions(follow, tmp_path):
    write_frgc(tmp_path / "FRGC-2.0-dist", "linux/FRGC", emotions=False)
    (tmp_path / "FRGC-2.0-dist/nd1/Fall2003range/02463d500.abs.gz").unlink()
    result, gallery = follow("frgc.h5")
    assert sorted(gallery) == ["02463d504", "04200d500", "04201d500"]
    assert "No scan is labelled neutral" in " ".join(result["warnings"])


def test_bosphorus(follow, tmp_path):
    write_bosphorus(tmp_path / "BosphorusDB")
    result, gallery = follow("bosphorus.h5")
    assert gallery == ["bs000_N_N_0", "bs001_N_N_0", "bs002_N_N_0"]
    assert (result["rank1"], result["probes"], result["failed"]) == (1, 6, 0)
    assert probes(result["by"]["category"]) == {"emotion": 3, "yaw": 3}
    assert "By category" in (tmp_path / "bosphorus.html").read_text("utf-8")
