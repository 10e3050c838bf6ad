import csv
import json
import xml.etree.ElementTree as xml
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facelab.core.formats.landmark_files import WRITERS, read_landmarks
from facelab.core.formats.points.specimen import Specimen
from facelab.core.formats.tables import read_table, write_table
from facelab.core.landmarks.labels import mirrored, side_of
from facelab.core.landmarks.sets import Landmark, Source
from facelab.core.landmarks.synonyms import label_for
from tests.files.landmark_samples import FILES, POINTS

CLEAN = FILES["long.csv"]
SAMPLE = Specimen(
    ("nasion", "gone", "guess", "path_1"),
    {
        "nasion": Landmark((0.00001, -2.5, 1300.0)),
        "guess": Landmark((4.0, 5.0, 6.0), Source.ESTIMATED),
        "path_1": Landmark((-1.0, -1.0, -1.0), Source.COMPUTED),
    },
    scan="PALMER 1",
    units="m",
    semi=frozenset({"path_1"}),
)


def read(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_landmarks(folder / name)


def positions(specimen):
    return [specimen.position(label) for label in specimen.labels]


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_points(tmp_path, name):
    for text in (FILES[name], "\ufeff" + FILES[name].replace("\n", " \r\n\r\n")):
        (specimen,) = read(tmp_path, name, text)
        assert positions(specimen) == POINTS


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Landmarks, visit 1\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        "sep=;\n" + CLEAN.replace(",", " ; "),
        CLEAN.replace("label,x,y,z", "Landmark,X (mm),Y (mm),Z (mm),Visible"),
        CLEAN.replace("label", '""').replace(",,,", ",NA,NA,NA"),
        CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"−2,25"').replace("0.125", '"0,125"'),
        CLEAN.replace("-1300", '"-1,300.0"'),
        CLEAN.replace("z\n", "z\n,mm,mm,mm\n") + "Total,0.5,-3.25,-1299.875\n",
        CLEAN.partition("\n")[2],
        CLEAN.replace("label,x,y,z", '"","V1","V2","V3"'),
        CLEAN.replace("label,x,y,z", '"V1";"V2";"V3";"V4"').replace(",", ";").replace(".", ","),
        CLEAN.replace("label,x,y,z", ",0,1,2"),
        '"x" "y" "z"\n"nasion" 1.5 -2.25 -1300\n"b" NA NA NA\n"c" -1 -1 0.125\n',
        "V1\tV2\tV3\nnasion\t1.5\t-2.25\t-1300\nb\tNA\tNA\tNA\nc\t-1\t-1\t0.125\n",
        "label x y z\nnasion 1.5 -2.25 -1300\nb -nan(ind) 1.#QNAN 3\nc -1 -1 0.125\n",
        "1,nasion,1.5,-2.25,-1300\n2,b,NA,NA,NA\n3,c,-1,-1,0.125\n",
        '"","X.ann","Y.ann","Z.ann"' + CLEAN.removeprefix("label,x,y,z"),
        CLEAN.replace(",,,", ",inf,#NUM!,3.4028235e+38"),
        CLEAN.replace("\n", "\r,1\n"),
        FILES["wide.csv"].replace("\ns,", "\n,mm,mm,mm,,,,mm,mm,mm\ns,") + "Total,1.5,,-1300\n",
        CLEAN + "Mean,0,0,0\nSD,1,1,1\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, content):
    (specimen,) = read(tmp_path, "a.csv", content)
    assert (specimen.labels, positions(specimen)) == (("nasion", "b", "c"), POINTS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@given(
    names=st.lists(st.sampled_from(["Müller", "Renée", "Åsa", "a–b", "µ", "Zoë", "½", "Ann"]), min_size=1, max_size=3)
)
@settings(max_examples=20)
def test_names_with_accents(tmp_path, encoding, names):
    (tmp_path / "a.csv").write_text("\n".join(["subject", *names]), encoding)
    assert [cells[0] for _, cells in read_table(tmp_path / "a.csv", "subject").rows] == names


@settings(max_examples=60)
@given(st.text("=+-@'\", ;\ta1é名", max_size=6).map(str.strip))
def test_text_stays_text_in_a_spreadsheet_and_reads_back(tmp_path, name):
    write_table(tmp_path / "a.csv", ["name", "value"], [[name, -1.5]])
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        _, (cell, number) = csv.reader(file)
    assert not cell.startswith(tuple("=+-@\t"))
    assert number == "-1.5"
    assert read_table(tmp_path / "a.csv", "name").rows[0].cells == [name, "-1.5"]


@settings(max_examples=30)
@given(
    st.dictionaries(
        st.text("ab_1<&\"'=é,", min_size=1, max_size=5),
        st.none() | st.tuples(*[st.floats(-5000, 5000)] * 3),
        min_size=1,
        max_size=5,
    )
)
def test_labels_points_and_gaps_survive_every_format(tmp_path, points):
    written = Specimen(tuple(points), {label: Landmark(point) for label, point in points.items() if point}, "s")
    for kind, writer in WRITERS.items():
        (specimen,) = read(tmp_path, f"a.{kind}", writer.write([written]))
        assert specimen.labels == written.labels
        np.testing.assert_allclose(specimen.landmarks.positions(points), written.landmarks.positions(points), atol=1e-8)


@pytest.mark.parametrize("kind", WRITERS)
def test_an_estimate_is_marked_or_missing_and_semi_landmarks_stay_marked(tmp_path, kind):
    (specimen,) = read(tmp_path, f"a.{kind}", WRITERS[kind].write([SAMPLE]))
    if kind in ("csv", "json"):
        assert specimen.points["guess"].source == Source.ESTIMATED
    else:
        assert "guess" not in specimen.points
    assert specimen.semi == (set() if kind in ("pp", "pts") else {"path_1"})


def test_what_other_programs_readers_rely_on():
    texts = {kind: writer.write([SAMPLE]) for kind, writer in WRITERS.items()}
    assert texts["tps"].splitlines()[:6] == [
        "LM3=4", "0.000010 -2.500000 1300.000000", "NA NA NA", "NA NA NA", "-1.000000 -1.000000 -1.000000",
        "ID=PAlmER 1",
    ]  # fmt: skip
    assert texts["pts"].startswith("Version 1.0\n4\nnasion 0.000010 -2.500000 1300.000000\ngone 9999 9999 9999\n")
    assert texts["pts"].endswith("\n\n")
    assert [point.get("active") for point in xml.fromstring(texts["pp"]).iter("point")] == list("1001")
    document = json.loads(texts["mrk.json"])
    (markup,) = document["markups"]
    assert document["@schema"].endswith("markups-schema-v1.0.3.json#")
    assert (markup["coordinateSystem"], markup["controlPoints"][0]["position"]) == ("LPS", [0.00001, -2.5, 1300])
    marks = [(point["description"], point["positionStatus"]) for point in markup["controlPoints"]]
    assert marks == [("Fixed", "defined"), ("Fixed", "undefined"), ("Fixed", "undefined"), ("Semi", "defined")]


@pytest.mark.parametrize(
    ("label", "names"),
    [
        ("eye_outer_right", ["Exocanthion (R)", "ex_r", "exR", "EXR", "R. exocanthion", "Outer right eye corner"]),
        ("mouth_left", ["ch-l", "Left mouth corner", "leftMouthCorner", "Cheilion left (ch)"]),
        ("nose_tip", ["Pronasale (prn)", "PRN", "Tip of the nose"]),
        ("lip_upper_3", ["Labiale superius", "ls", "Upper lip outer middle"]),
        ("lip_upper_2", ["cph_r"]),
        ("alare_left", ["al_l", "Left nose peak"]),
        (None, ["exocanthion", "Upper lip inner middle", "nasion_left", "S001", "Outer left eyebrow", "12", "leye_1"]),
    ],
)
def test_common_names(label, names):
    assert [label_for(name) for name in names] == [label] * len(names)


def test_convert_keeps_any_scheme_and_never_overwrites_its_input(tmp_path, cli):
    (source := tmp_path / "skull.pts").write_text(FILES["a.pts"])
    assert cli("convert", source, tmp_path / "out.csv").code == 0
    with (tmp_path / "out.csv").open() as file:
        rows = [[row[name] for name in ("scan", "label", "x")] for row in csv.DictReader(file)]
    assert rows == [["skull", "nasion", "1.5"], ["skull", "S001", ""], ["skull", "C000-000", "-1.0"]]
    refused = cli("convert", source, source)
    assert (refused.code, source.read_text()) == (1, FILES["a.pts"])
    assert "one of the inputs" in refused.err


def test_other_programs_files(shared, tmp_path, cli):
    counts = {}
    for path in (shared / "data" / "landmark-files").glob("*/*"):
        if "license" not in path.name.lower():
            outcome = cli("convert", path, tmp_path / "out.json")
            if path.suffix == ".tps":
                assert (outcome.code, "2D" in outcome.err) == (1, True)
            else:
                (specimen,) = read_landmarks(tmp_path / "out.json")
                counts[path.name[-12:]] = len(specimen.points), specimen.space
    assert counts["L1.fcsv"] == (2, "RAS")
    assert counts["slicer3.fcsv"] == (56, "RAS")
    assert counts["ooth04_4.pts"] == (52, "")
    assert len(counts) == 6


@pytest.mark.parametrize("filler", [",-,-,-", ",,,", ",NA,NA,NA"])
def test_a_row_with_no_name_and_no_numbers_is_not_a_landmark(tmp_path, filler):
    (tmp_path / "points.csv").write_text(f"label,x,y,z\n{filler}\nchin,1,2,3\n")
    assert read_landmarks(tmp_path / "points.csv")[0].labels == ("chin",)


def test_a_label_that_looks_like_a_statistic_is_a_label(tmp_path):
    (specimen,) = read(tmp_path, "a.csv", "label,x,y,z\nsd,1,2,3\nse,4,5,6\nMean,2.5,3.5,4.5\nSD,2,2,2\n")
    assert (specimen.labels, specimen.notes) == (("sd", "se"), ("Rows that sum up the table were left out: Mean, SD.",))


@settings(max_examples=20)
@given(st.lists(st.from_regex(r"[A-Za-z]{1,4}( [A-Za-z0-9]{1,3}){0,2}", fullmatch=True), min_size=1, max_size=4))
def test_names_with_spaces_in_a_dta(tmp_path, names):
    points = np.arange(6.0 * len(names)).reshape(-1, 2, 3)
    text = "\n".join([f"1 {len(names)}L 6 1 9999 Dim=3", "", *names, "", *map(str, points.ravel())])
    assert [(each.scan, positions(each)) for each in read(tmp_path, "a.dta", text)] == [
        *zip(names, points.tolist(), strict=True)
    ]


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ("IMAGE=C:\\scans\\7.ply\nID=0", ("7", "7.ply")),
        ("IMAGE=photo.jpg\nID=ann", ("ann", "photo", "photo.jpg")),
        ("IMAGE=visit 1.2\nID=1047", ("visit 1.2", "1047")),
    ],
)
def test_what_names_the_scan_in_a_tps_file(tmp_path, fields, names):
    (specimen,) = read(tmp_path, "a.tps", f"LM3=1\n1 2 3\n{fields}\n")
    assert (specimen.scan, *specimen.aliases) == names


@pytest.mark.parametrize("units", ["mm", "cm", "m", "in", "um", "arbitrary"])
def test_slicer_is_told_no_units_but_its_own(units):
    (markup,) = json.loads(WRITERS["mrk.json"].write([replace(SAMPLE, units=units)]))["markups"]
    assert markup.get("coordinateUnits") == ("mm" if units == "mm" else None)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("Cheek_Left", "Cheek_Right"),
        ("LEFT CHEEK", "RIGHT CHEEK"),
        ("leftCheek2", "rightCheek2"),
        ("ZygomaticLeft", "ZygomaticRight"),
        ("cheekleft", "cheekright"),
        ("cleft_peak_L", "cleft_peak_R"),
        ("Brow (lt)", "Brow (rt)"),
    ],
)
def test_sides_in_any_letter_case(left, right):
    assert (mirrored(left), mirrored(right), side_of(left), side_of(right)) == (right, left, "left", "right")


@pytest.mark.parametrize("label", ["L1", "L-2", "r", "lipCleft", "bright_spot", "glabella"])
def test_labels_with_no_side(label):
    assert (mirrored(label), side_of(label)) == (label, "")


@pytest.mark.parametrize(
    ("code", "centre", "missing"),
    [("9999", 9990, True), ("-999", 0, True), ("-1", 500, True), ("0", 500, True), ("0", 0, False), ("-1", 0, False)],
)
def test_convert_leaves_out_a_code_that_shows_as_one(tmp_path, cli, code, centre, missing):
    np.savetxt(tmp_path / "a.txt", [*(centre + 30 * np.eye(3)), [float(code)] * 3])
    outcome = cli("convert", tmp_path / "a.txt", tmp_path / "out.json")
    assert ("4" not in read_landmarks(tmp_path / "out.json")[0].points, "missing" in outcome.err) == (missing, missing)
