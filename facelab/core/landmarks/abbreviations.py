"""The abbreviations of facial anthropometry (Farkas, 1994), by FaceLab's labels."""

_ABBREVIATIONS = {
    "eye_outer": "ex", "eye_inner": "en", "nasion": "n", "nose_tip": "prn", "subnasale": "sn", "mouth": "ch",
    "chin": "pg", "lip_upper_2": "cph R", "lip_upper_3": "ls", "lip_upper_4": "cph L", "lip_lower_3": "li",
    "glabella": "g", "alare": "al", "columella": "cm", "subalare": "sbal", "stomion": "sto", "sublabiale": "sl",
    "menton": "me", "zygion": "zy", "tragion": "t", "gonion": "go",
}  # fmt: skip
_SIDES = {"right": "R", "left": "L"}


def abbreviation(label: str) -> str | None:
    """Returns "ex R" for `eye_outer_right`, and None for a point that has no usual abbreviation."""
    stem, _, side = label.rpartition("_")
    if side in _SIDES and stem in _ABBREVIATIONS:
        return f"{_ABBREVIATIONS[stem]} {_SIDES[side]}"
    return _ABBREVIATIONS.get(label)
