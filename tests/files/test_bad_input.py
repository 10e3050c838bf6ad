"""Whatever is in a file, a reader gives a sound result or a message that names the file."""

import gzip
import json
import os
import re
import shutil
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facelab.core.errors import BadFileError
from facelab.core.formats import landmark_files, reading, scans
from facelab.core.formats.landmark_files import read_landmarks
from facelab.core.formats.manifests import read_manifest
from facelab.core.formats.scans import read_scan
from tests.files import landmark_samples, samples

ROUNDS = int(os.environ.get("FACELAB_FUZZ_ROUNDS", 40))  # for each sample file
HOSTILE = [
    b"-1",
    b"0",
    b"4000000000",
    b"1e999",
    b"nan",
    b"9" * 30,
    b"",
    b"[",
    b'"',
    b"\0",
    b"\xff\xff\xff\x7f",
    b"null",
]
TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
PLY = "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\nend_header\n"
ENTITIES = '<!DOCTYPE a [<!ENTITY b "bbbb"><!ENTITY c SYSTEM "other.txt">]><{0}>&b;&c;</{0}>'


def mutated(data, rng):
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(min(len(data), rng.choice([300, len(data)])) + 1)
        word = HOSTILE[rng.integers(len(HOSTILE))]
        match rng.integers(4):
            case 0:
                data = data[:at] + data[at + rng.integers(1, 60) :]
            case 1:
                data = data[:at] + rng.bytes(1) + data[at + 1 :]
            case 2:
                data = data[:at] + re.sub(rb"[-\d.]+", word, data[at:], count=1)
            case 3:
                data = data[:at] + word + data[at + len(word) :]
    return data


def check(path):
    """Whether the file was accepted."""
    try:
        if path.stem == "manifest":
            read_manifest(path)
        elif landmark_files.landmark_suffix(path):
            for each in read_landmarks(path):
                assert set(each.points) <= set(each.labels)
                assert np.isfinite([point.position for point in each.points.values() if point.position]).all()
                assert all(writer.write([each]) for writer in landmark_files.WRITERS.values())
        else:
            scan = read_scan(path)
            mesh, looks = scan.mesh, scan.appearance
            assert np.isfinite(mesh.vertices).all()
            assert 0 <= mesh.faces.min() <= mesh.faces.max() < len(mesh.vertices)
            assert looks.vertex_colours is None or looks.vertex_colours.shape == mesh.vertices.shape
            if looks.textures:
                assert looks.corner_uv.shape == (len(mesh.faces), 3, 2)
                assert -1 <= looks.face_texture.min() <= looks.face_texture.max() < len(looks.textures)
    except BadFileError as error:
        assert str(error).startswith((f"{path.name}: ", "intrinsics.json: "))
        return False
    return True


@pytest.fixture
def sample_files(scan_files, tmp_path):
    folder = shutil.copytree(scan_files[0].parent, tmp_path / "samples")
    texts = landmark_samples.FILES | {"manifest.csv": "file,role,units,landmarks\na.ply,probe,mm,a.csv\n"}
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [folder / name for name in [*texts, *(path.name for path in scan_files)]]


def test_mutated_files(sample_files):
    rng = np.random.default_rng(8)
    for path in sample_files:
        data = path.read_bytes()
        assert check(path)
        for _ in range(ROUNDS):
            path.write_bytes(mutated(data, rng))
            check(path)


@settings(max_examples=25)
@given(st.binary(max_size=200) | st.text('0123456789 ,.-\n"vf/=[]{}LM', max_size=200).map(str.encode))
def test_arbitrary_bytes(tmp_path, data):
    for suffix in [*scans.READERS, *landmark_files.READERS]:
        (tmp_path / f"a{suffix}").write_bytes(data)
        check(tmp_path / f"a{suffix}")


def test_scans_that_are_cut_short_are_refused(scan_files, tmp_path):
    accepted = []
    for path in scan_files:
        data = path.read_bytes()
        for fraction in (0, 0.02, 0.3, 0.5, 0.7, 0.9):
            (tmp_path / path.name).write_bytes(cut := data[: int(fraction * len(data))])
            # With no count or end mark, a text file cut between two lines looks whole.
            between_lines = path.suffix in (".obj", ".xyz") and b"\n" in data[len(cut) - 1 : len(cut) + 1]
            if check(tmp_path / path.name) and not between_lines:
                accepted.append((path.name, fraction))
    assert not accepted


def test_a_scan_under_another_formats_name_is_refused_or_read_right(scan_files, tmp_path):
    for path in scan_files:
        for suffix in scans.READERS:
            if check(renamed := shutil.copy(path, tmp_path / f"a{suffix}")):
                assert len(read_scan(renamed).mesh.vertices) == len(samples.VERTICES), (path.name, suffix)


def glb(document):
    text = json.dumps(document).encode()
    return struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text), len(text), b"JSON") + text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.obj", "", "empty"),
        ("a.obj", "<html>Not found</html>\n", "no vertices"),
        ("a.obj", TRIANGLE + "f 1 2 99\n", "index out of range"),
        ("a.obj", TRIANGLE + "f 0 1 2\n", "index out of range"),
        ("a.obj", TRIANGLE.replace("1", "nan", 1) + "f 1 2 3\n", "NaN"),
        ("a.obj", TRIANGLE.replace("1", "1e999", 1) + "f 1 2 3\n", "infinite"),
        ("a.obj", TRIANGLE.replace("1", "one", 1) + "f 1 2 3\n", "line 2 has 'one'"),
        ("a.obj", TRIANGLE + "f 1 1 2\n", "no area"),
        ("a.obj", TRIANGLE.replace("0 1 0", "2 0 0") + "f 1 2 3\n", "no area"),
        ("a.ply", PLY.format("binary_little_endian", 4_000_000_000), "claims 4,000,000,000"),
        ("a.ply", PLY.format("binary_little_endian", 19_000_000), "cut short"),
        ("a.ply", PLY.format("ascii", 2) + "0 0 0\n1 1 1\n", "too few"),
        ("a.stl", b"\0" * 80 + struct.pack("<I", 4_000_000_000), "claims 4,000,000,000"),
        ("a.off", "OFF\n4000000000 1 0\n", "claims 4,000,000,000"),
        ("a.vtk", "# vtk DataFile Version 3.0\n\nBINARY\nDATASET POLYDATA\nPOINTS 4000000000 float\n", "claims"),
        ("a.abs", "100000 rows\n100000 columns\npixels (flag X Y Z):\n", "claims"),
        ("a.xyz", samples.lines("{0} {0} {0}", np.arange(100)[:, None]), "not lie on a surface"),
        ("a.glb", glb({"nodes": [{"children": [0, 0]}], "scenes": [{"nodes": [0]}]}), "nodes"),
        ("a.glb", glb({"extensionsRequired": ["EXT_meshopt_compression"]}), "needs .* EXT_meshopt_compression"),
        ("a.wrl", "#VRML V2.0\nDEF a Group {}" + " DEF a Group {children [USE a USE a]}" * 60, "nodes"),
        ("a.wrl", "#VRML V2.0\n" + "Group { children [" * 5000, "damaged"),
        ("a.vtp", ENTITIES.format("VTKFile"), "XML entities"),
        ("a.pp", ENTITIES.format("PickedPoints"), "XML entities"),
        ("a.json", "[" * 100_000, "damaged"),
        ("a.tps", "LM3=4000000000\n", "claims"),
        ("a.tps", "LM3=2\n1 2 3\nID=a\n", "cut short"),
        ("a.tps", "LM=1\n1 2\n", "2D"),
        ("a.nts", "1 4000000000 3000 0 DIM=3\n1 2 3\n", "cut short"),
        ("a.csv", "label,x,y\na,1,2\n", "2D"),
        ("a.csv", "label,x,y,z\na,1,,3\n", "line 2 lacks a coordinate"),
        ("a.csv", "label,x,y,z\na,1,two,3\n", "line 2: 'two' is not a coordinate"),
        ("a.csv", '"","V1","V2","V3","V4","V5","V6"\n"ann",1,2,3,4,5,6\n', "columns are only numbered"),
        ("a.txt", "1.5 2.5 3.5 1\n4.5 5.5 6.5 0\n", "more than three columns"),
        ("a.off", "OFF BINARY\n", "binary OFF"),
        ("a.gltf", '{"asset": {"version": "1.0"}}', "glTF 1.0"),
        ("a.csv", "label,x,y,z\na,1,5,2,5,3,5\n", "line 2 has more cells"),
        ("a.csv", 'label,x,y,z\na,1.5,2.5,"1,234"\n', "could be a decimal or thousands"),
        ("a.csv", "label,x,y,z\na,1,2,3\na,4,5,6\n", "'a' is on line 2 and again on line 3"),
        ("a.csv", 'label,x,y,z\n"a,1,2,3\nb,4,5,6\nc,7,8,9\n', "quotation mark"),
        ("a.csv", b"PK\3\4\0\0\0\0", "not a text file"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 24 else "",
)
def test_the_message_names_the_cause(tmp_path, name, content, cause):
    (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(BadFileError, match=f"^{name}: .*{cause}"):
        (read_landmarks if landmark_files.landmark_suffix(path) else read_scan)(path)


def test_an_archive_stops_unpacking_at_the_limit():
    with pytest.raises(BadFileError, match="unpacks to more than 1,000 bytes"):
        reading.inflate(gzip.compress(b" " * 1_000_000), 1000)


@pytest.mark.skipif(os.name != "posix", reason="needs sparse files and named pipes")
def test_what_would_never_end_is_not_opened(tmp_path):
    with (tmp_path / "huge.ply").open("wb") as file:
        file.truncate(reading.MAX_SCAN_BYTES + 1)
    os.mkfifo(tmp_path / "pipe.ply")
    for name, cause in (("huge.ply", "larger than 2,048 MB"), ("pipe.ply", "not an ordinary file")):
        with pytest.raises(BadFileError, match=cause):
            read_scan(tmp_path / name)
