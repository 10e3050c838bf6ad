from datetime import date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facelab.core.evaluation.protocols import Protocol, choose_pairs
from facelab.core.evaluation.scores import Sample
from facelab.core.formats.dates import read_dates

PATTERNS = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d. %m. %Y", "%m/%d/%y", "%d-%b-%y"]
PATTERNS += [
    "%B %d, %Y",
    "%A, %d %B %Y",
    "%d/%m/%Y 00:00",
    "%m/%d/%Y 12:00:00 AM",
    "%Y-%m-%dT00:00:00Z",
    "%Y{0}%m{1}%d{2}",  # filled in afterwards: strftime on Windows takes only the locale's letters
]


@settings(max_examples=80)
@given(st.lists(st.dates(date(2000, 1, 1), date(2030, 1, 1)), max_size=4), st.sampled_from(PATTERNS))
def test_one_date_past_the_twelfth_settles_a_column(dates, pattern):
    dates = [datetime(each.year, each.month, each.day) for each in [*dates, date(2023, 1, 25)]]
    texts = [each.strftime(pattern).format(*"年月日") for each in dates]
    assert [read_dates(texts)[text] for text in texts] == [(each, each) for each in dates]


def test_what_is_ambiguous_or_no_date():
    readings = read_dates(["3/6/2024", "25/1/2023", "1/25/2023", "44951", "3", "", "31/02/2023", "visit 2"])
    assert readings["3/6/2024"] == (datetime(2024, 6, 3), datetime(2024, 3, 6))
    assert readings["25/1/2023"] == readings["1/25/2023"] == readings["44951"] == (datetime(2023, 1, 25),) * 2
    assert {readings[text] for text in ("3", "", "31/02/2023", "visit 2")} == {(None, None)}


def first_neutral(samples):
    others = [Sample(name, "other", samples[0].expression) for name in ("y", "z")]
    pairs = choose_pairs(Protocol("first-neutral"), [*samples, *others])
    return pairs, " ".join(pairs.warnings)


@pytest.mark.parametrize(
    ("dates", "first", "warned"),
    [
        (("03/06/2024", "25/01/2023"), "b", False),
        (("03/06/2024", "05/01/2023"), "b", False),  # whichever comes first
        (("03/06/2024", "05/01/2024"), "a", True),
        (("05/01/2024", "03/06/2024"), "a", True),
        (("", "2023-01-25"), "a", True),
        (("", ""), "a", False),
    ],
)
def test_the_gallery_is_chosen_by_dates_only_if_they_tell(dates, first, warned):
    pairs, warnings = first_neutral(
        [Sample(n, "s", "neutral", "", {"Date": d}) for n, d in zip("ab", dates, strict=True)]
    )
    assert (pairs.gallery[0].name, "dates of s" in warnings) == (first, warned)


def test_scans_with_no_expression_make_a_gallery_if_none_is_neutral():
    pairs, warnings = first_neutral(
        [Sample("a", "s", "", "", {"date": "2004-02-03"}), Sample("b", "s", "", "", {"date": "2003-11-04"})]
    )
    assert (pairs.gallery[0].name, "No scan is labelled neutral" in warnings) == ("b", True)


@pytest.mark.parametrize(("protocol", "genuine"), [("first-neutral", 2), ("all-against-all", 4)])
def test_two_files_of_one_capture_are_no_genuine_pair(protocol, genuine):
    takes = {"NE00WH_RAW": "neutral", "NE00WH_F3D": "neutral", "HA04WH_F3D": "happy"}
    samples = [Sample(f"{who}_{take}", who, takes[take]) for who in ("F0001", "M0002") for take in takes]
    pairs = choose_pairs(Protocol(protocol), samples)
    assert pairs.genuine.sum() == genuine
    assert "same capture" in pairs.warnings[0]


def test_a_capture_is_one_probe_unless_a_list_names_both_its_files():
    takes = {"NE00WH_F3D": "neutral", "HA04WH_F3D": "happy", "HA04WH_RAW": "happy", "SA01WH_RAW": "sadness"}
    samples = [Sample(f"{who}_{take}", who, takes[take]) for who in ("F0001", "M0002") for take in takes]
    pairs = choose_pairs(Protocol("first-neutral"), samples)
    assert [probe.name[6:] for probe in pairs.probes] == ["HA04WH_F3D", "SA01WH_RAW"] * 2
    assert "2 of the probes are left out" in pairs.warnings[0]
    listed = Protocol("first-neutral", probes=["F0001_HA04WH_F3D", "F0001_HA04WH_RAW"])
    assert len(choose_pairs(listed, samples).probes) == 2
