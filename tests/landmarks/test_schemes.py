import pytest

from facelab.core.errors import BadFileError
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.schemes import BUILT_IN, built_in_scheme, parse_scheme
from facelab.core.workflows.annotation.schemes import read_scheme, save_scheme, set_scheme

EXTENSION = """
name = "Ears"
extends = "paper"

[[landmark]]
label = "lobe"
paired = true
name = "Ear lobe"
view = "right"
at = [-70, -15, -110]

[[measurement]]
name = "Between the lobes"
points = ["lobe_right", "lobe_left"]
"""


def test_the_default_scheme_is_the_papers(study):
    assert study.scheme.labels == MANUAL


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_schemes_define_and_locate_all_that_they_use(name):
    scheme = built_in_scheme(name)
    assert all(scheme.definitions[label].text and label in scheme.reference for label in scheme.labels)
    assert all(set(measurement.points) <= set(scheme.labels) for measurement in scheme.measurements)


def test_an_extension_is_kept_in_the_project_and_can_be_shared(study, tmp_path):
    (tmp_path / "ears.toml").write_bytes(b"\xef\xbb\xbf" + EXTENSION.replace("\n", "\r\n").encode())
    set_scheme(study, tmp_path / "ears.toml")
    (tmp_path / "ears.toml").unlink()
    save_scheme(study, tmp_path / "shared.toml")

    scheme = read_scheme(tmp_path / "shared.toml")
    assert scheme.labels == (*MANUAL, "lobe_right", "lobe_left")
    left = scheme.definitions["lobe_left"]
    assert (left.name, left.view, left.at) == ("Left ear lobe", "left", (70, -15, -110))
    assert {"Between the lobes", "Mouth width"} <= {each.name for each in scheme.measurements}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("paired", "pared", "`pared` is not known"),
        ("paired = true", 'paired = "yes"', "true or false"),
        ('"lobe_left"]', '"lobe_lft"]', "'lobe_lft' is used"),
        ('"lobe_left"]', '"lobe_right"]', "2 different landmarks"),
        ("-15, -110", "-15", "three numbers"),
        ('"paper"', '"../other"', "must be one of"),
        ('name = "Ears"', "name = Ears", "line 2"),
        ('name = "Ears"', 'order = ["chin", "chin"]', "listed twice"),
        (EXTENSION, "", "1 to 1000 landmarks"),
    ],
)
def test_a_mistake_in_a_scheme_is_named(old, new, said):
    with pytest.raises(BadFileError, match=f"mine.toml.*{said}"):
        parse_scheme(EXTENSION.replace(old, new), "mine.toml")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_scheme_as_notepad_saves_it(tmp_path, encoding):
    (tmp_path / "ears.toml").write_text(EXTENSION.replace("Ears", "Öhrchen"), encoding)
    assert read_scheme(tmp_path / "ears.toml").name == "Öhrchen"
