import numpy as np
import pytest

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.pair_files import ScanNames, read_pair_table, read_scan_list
from facelab.core.evaluation.protocols import Protocol, choose_pairs
from facelab.core.evaluation.scores import Sample
from facelab.core.formats.tables import table_text


def scan(name, role="", expression="neutral", subject=None, surface=None, **attributes):
    subject = name[0] if subject is None else subject
    return Sample(name, subject, expression, role, attributes, surface or name, f"{name}.ply")


STUDY = [scan("a1", "gallery"), scan("b1", "gallery"), scan("a2", "probe"), scan("b2", "probe"), scan("c1", "control")]


def sides(pairs):
    return [probe.name for probe in pairs.probes], [each.name for each in pairs.gallery]


def written(tmp_path, text, encoding="utf-8"):
    (tmp_path / "file.csv").write_bytes(text.encode(encoding))
    return tmp_path / "file.csv"


def test_roles_as_given():
    pairs = choose_pairs(Protocol(), STUDY)
    assert sides(pairs) == (["a2", "b2"], ["a1", "b1"])
    assert not pairs.warnings


def test_first_neutral_goes_by_date_else_by_number():
    scans = [
        *(scan("a1", expression="smile"), scan("a10"), scan("a9"), scan("a2", expression="")),
        *(scan("b1", date="2004-03-01"), scan("b2", date="2003-10-07")),
    ]
    assert sides(choose_pairs(Protocol("first-neutral"), scans)) == (["a1", "a10", "a2", "b1"], ["a9", "b2"])


def test_all_against_all_has_no_self_pairs_and_no_controls():
    pairs = choose_pairs(Protocol("all-against-all"), STUDY)
    assert (pairs.counted == ~np.eye(4, dtype=bool)).all()
    assert not pairs.warnings


def test_open_set_withholds_a_quarter_of_the_gallery():
    scans = [scan(f"{subject}{take}") for subject in "abcdefgh" for take in (1, 2)]
    pairs = choose_pairs(Protocol("open-set"), scans)
    assert (len(pairs.gallery), len(pairs.probes), pairs.genuine.any(1).sum()) == (6, 8, 6)


@pytest.mark.parametrize(
    "text", ["a2\r\n\r\nB2.ply\r\n", "# mine\nD:\\scans\\a2.ply\nscans/b2.obj", "x;File\n1;a2\n2;b2"]
)
def test_lists_replace_the_roles(tmp_path, text):
    protocol = Protocol(gallery=read_scan_list(written(tmp_path, text)), probes=["a1", "b1"])
    assert sides(choose_pairs(protocol, STUDY)) == (["a1", "b1"], ["a2", "b2"])


def test_a_list_that_names_an_absent_scan_is_refused():
    with pytest.raises(FaceLabError, match="lacks scans named in the probe list: z9"):
        choose_pairs(Protocol(probes=["a2", "z9"]), STUDY)


@pytest.mark.parametrize(
    "text", ["probe,gallery\na2,a1\na2,b1\nb2,b1", "probe,a1,b1,\na2,1,1,\nb2,0,1,", ",a1,b1\na2,TRUE,1\nb2,FALSE,1"]
)
def test_a_mask_names_the_pairs_that_count(tmp_path, text):
    pairs = choose_pairs(Protocol(mask=read_pair_table(written(tmp_path, text))), STUDY)
    assert pairs.counted.tolist() == [[True, True], [False, True]]


def test_probes_of_a_control_subject_do_not_count():
    pairs = choose_pairs(Protocol(), [*STUDY, scan("b3", "control")])
    assert sides(pairs)[0] == ["a2"]
    assert "control subjects are also in the gallery: b" in pairs.warnings[0]


def test_a_control_is_recognised_under_another_name():
    assert sides(choose_pairs(Protocol(), [*STUDY, scan("x1", "control", surface="b1")]))[0] == ["a2"]


def test_a_copy_of_the_gallery_file_is_no_probe():
    pairs = choose_pairs(Protocol(), [*STUDY, scan("a3", "probe", surface="a1")])
    assert sides(pairs)[0] == ["a2", "b2"]
    assert "same file" in pairs.warnings[0]


def test_a_copy_is_still_compared_with_its_subjects_other_scans():
    pairs = choose_pairs(Protocol(), [*STUDY, scan("a3", "probe", surface="a1"), scan("a4", "gallery")])
    assert pairs.counted[-1].tolist() == [False, True, True]


def test_unlabelled_probes_and_strangers_are_named():
    pairs = choose_pairs(Protocol(), [*STUDY, scan("x1", "probe", subject=""), scan("s1", "probe")])
    assert sides(pairs)[0] == ["a2", "b2", "s1"]
    assert "no subject: x1" in pairs.warnings[0]
    assert "strangers" in pairs.warnings[1]


@pytest.mark.parametrize(
    ("scans", "message"),
    [
        ([scan("a1"), scan("a2")], "no gallery"),
        (STUDY[:2], "no probes"),
        ([*STUDY[:2], scan("x", "probe", subject="")], "they have no subject"),
        ([*STUDY[:2], scan("s1", "probe")], "No probe's subject"),
        ([STUDY[0], STUDY[2]], "same person"),
        ([*STUDY, scan("A3", "probe")], "differ only in case"),
        ([*STUDY, scan("x", "gallery", subject="02463"), scan("y", "probe", subject="2463")], "leading zeros"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(scans, message):
    with pytest.raises(FaceLabError, match=message):
        choose_pairs(Protocol(), scans)


def distances(path, polarity=""):
    table = read_pair_table(path)
    return (table.stated(polarity) if polarity else table).distances(choose_pairs(Protocol(), STUDY), ScanNames(STUDY))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("probe,a1,b1\na2,0.5,2\nb2,3,1.5\n", "utf-8"),
        ('"","b1.ply","a1.ply"\r\n"b2.ply",1.5,3\r\n"a2.ply",2,5e-1\r\n', "utf-8-sig"),
        ("probe;a1;b1\na2;0,5;2\nb2;3;1,5\n", "cp1252"),
        ("Target\tQuery\tScore\na1\ta2\t.5\nb1\ta2\t2\na1\tb2\t3\nb1\tb2\t1.5\n", "utf-16"),
    ],
)
def test_score_files_as_programs_save_them(tmp_path, text, encoding):
    values, notes = distances(written(tmp_path, text, encoding), "distance")
    assert values.tolist() == [[0.5, 2], [3, 1.5]]
    assert bool(notes) == (encoding == "utf-16")


@pytest.mark.parametrize("saved", [str, lambda text: text.replace(",", ";").replace(".", ",")], ids=["plain", "German"])
def test_a_large_matrix_reads_back_exactly(tmp_path, saved):
    values = np.random.default_rng(0).normal(size=(3, 150))
    values[1], values[2, [0, 7, 8, 9, -1]] = np.nan, np.nan
    probes, gallery = ["=a", 'b "c"', "007"], [f"g{column}" for column in range(150)]
    text = table_text(["probe", *gallery], ([name, *row] for name, row in zip(probes, values.tolist(), strict=True)))
    table = read_pair_table(written(tmp_path, saved(text)))
    assert (table.probes, table.gallery) == (probes, gallery)
    np.testing.assert_array_equal(table.values, values)


def test_a_matrix_may_be_larger_than_other_text_files_but_has_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("facelab.core.formats.reading.MAX_TEXT_BYTES", 1000)
    values = np.random.default_rng(0).random((3, 150))
    rows = ([name, *row] for name, row in zip(["a", "b, c", "é"], values.tolist(), strict=True))
    path = written(tmp_path, table_text(["probe", *(f"g{column}" for column in range(150))], rows))
    assert read_pair_table(path).probes == ["a", "b, c", "é"]
    np.testing.assert_array_equal(read_pair_table(path).values, values)
    monkeypatch.setattr("facelab.core.evaluation.pair_files.MAX_PAIRS", 449)
    with pytest.raises(FaceLabError, match="more than 449 scores"):
        read_pair_table(path)


def test_scores_are_turned_round_only_if_they_are_called_similarities(tmp_path):
    rows = "a2,a1,9\na2,b1,1\nb2,b1,8\nb2,a1,2\n"
    values, notes = distances(written(tmp_path, "probe,gallery,score\n" + rows), "similarity")
    assert values.tolist() == [[-9, -1], [-2, -8]]
    assert "similarities" in notes[0]
    assert distances(written(tmp_path, "probe,gallery,distance\n" + rows))[0].tolist() == [[9, 1], [2, 8]]


@pytest.mark.parametrize(
    "text",
    [
        "probe,gallery,score\na2,a1,1\na2,b1,9\n",
        ",a1,b1\na2,1,9\nb2,9,1\n",
        "probe,a1.ply,b1.ply\na2.ply,1,9\nb2.ply,9,1\n",
        "probe,a1,b1\na2,9,1\nb2,1,9\n",
    ],
)
def test_a_file_that_neither_says_what_it_holds_nor_is_our_own_is_asked_about(tmp_path, text):
    with pytest.raises(FaceLabError, match="--polarity"):
        distances(written(tmp_path, text))


def test_a_probe_that_a_score_file_leaves_out_has_failed(tmp_path):
    assert np.isnan(distances(written(tmp_path, "probe,a1,b1\na2,1,2\n"))[0][1]).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("just words", "neither a matrix"),
        ("probe,a1,b1\na2,1,far\n", "'far' on line 2"),
        ("probe,a1,b1\na2,1,2\na2,1,3\n", "two rows or columns for a2"),
        ("gallery,a2,b2\na1,1,2\nb1,2,1\n", "rows must be the probes"),
        ("probe,gallery,score\na2,a1,1\na2,a1,2\n", "comes again"),
        ("probe,gallery,result\na2,a1,1\n", "distance, similarity"),
    ],
)
def test_bad_score_files_are_named(tmp_path, text, message):
    with pytest.raises(FaceLabError, match=rf"file\.csv.*{message}"):
        distances(written(tmp_path, text))


def test_all_against_all_leaves_out_scans_of_nobody_known():
    probes, gallery = sides(choose_pairs(Protocol("all-against-all"), [*STUDY, scan("x", subject="")]))
    assert probes == gallery == ["a1", "b1", "a2", "b2"]


def test_a_protocol_from_files(tmp_path):
    path = written(tmp_path, "a2\n")
    assert sides(choose_pairs(Protocol.from_files(probes=path), STUDY)) == (["a2"], ["a1", "b1"])
    with pytest.raises(FaceLabError, match="from_files"):
        Protocol(probes=path)
