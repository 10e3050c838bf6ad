"""Editing a scheme's file, so that its comments and layout last."""

import tomllib
from collections.abc import Mapping
from functools import cache
from typing import Any

import tomlkit

from facelab.core.landmarks.schemes import BUILT_IN, SIDES, Scheme, built_in_scheme, scheme_from

KINDS = ("landmark", "curve", "patch")


class Draft:
    """A scheme while it is being changed. A built-in one is never changed: its draft extends it, as `name`."""

    def __init__(self, scheme: Scheme, name: str) -> None:
        self.original = scheme
        base = next((each for each in BUILT_IN if built_in_scheme(each).text == scheme.text), None)
        self._file: Any = tomlkit.parse(tomlkit.dumps({"name": name, "extends": base}) if base else scheme.text)
        self.order = list(scheme.labels)

    def finished(self) -> Scheme:
        """The scheme as it now stands. A `LandmarkError` says why it cannot."""
        self._file["order"] = tomlkit.item(self.order).multiline(len(self.order) > 5)
        for kind in (*KINDS, "measurement"):
            if kind in self._file and not self._file[kind]:
                del self._file[kind]
        return scheme_from(tomlkit.dumps(self._file), self.original.name)

    def entry(self, label: str) -> Any:
        """The file's table for a point, curve or patch, to read or change; a pair has one for both sides.

        A built-in point that the file does not define is copied into it.
        """
        if self._own_entry(label) is None:
            sides = labels_of(inherited := built_in_entry(label))
            # The file may define the other side by itself.
            alone = {"label": label, "paired": False} if any(map(self._own_entry, sides)) else {}
            self.add("landmark", inherited | alone)
        return self._own_entry(label)

    def add(self, kind: str, fields: Mapping[str, Any]) -> list[str]:
        """Adds an entry, without those of its fields that are empty. Returns its labels."""
        self._file.setdefault(kind, tomlkit.aot()).append({key: value for key, value in fields.items() if value})
        self._file[kind][-1].trivia.indent = "\n"
        return labels_of(fields)

    def remove(self, label: str) -> list[str]:
        """Takes out a point, curve or patch, its other side, and the measurements on it. Returns the labels."""
        gone = labels_of(self._own_entry(label) or built_in_entry(label))
        self.order = [each for each in self.order if each not in gone]
        for kind in (*KINDS, "measurement"):
            entries = self._file.get(kind, [])
            for index in reversed(range(len(entries))):
                measured = kind == "measurement" and not {*entries[index].get("points", ())}.isdisjoint(gone)
                if measured or (kind != "measurement" and label in labels_of(entries[index])):
                    del entries[index]
        return gone

    def rename(self, name: str) -> None:
        self._file["name"] = name

    def relabel(self, new: Mapping[str, str]) -> None:
        """Replaces labels wherever they are used: in the order, and by curves, patches and measurements."""
        self.order = [new.get(label, label) for label in self.order]
        for entry in (entry for kind in ("curve", "patch", "measurement") for entry in self._file.get(kind, ())):
            if not new.keys().isdisjoint(entry.get("points", ())):
                entry["points"] = [new.get(str(label), str(label)) for label in entry["points"]]

    def _own_entry(self, label: str) -> Any:
        entries = (entry for kind in KINDS for entry in self._file.get(kind, ()))
        return next((entry for entry in entries if label in labels_of(entry)), None)


def built_in_entry(label: str) -> dict[str, Any]:
    """The table of a built-in scheme that defines a label, or the pair that has it as its stem; else empty."""
    return next((entry for entry in built_in_entries() if label in (entry["label"], *labels_of(entry))), {})


@cache
def built_in_entries() -> list[dict[str, Any]]:
    return [entry for name in BUILT_IN for entry in tomllib.loads(built_in_scheme(name).text)["landmark"]]


def labels_of(entry: Mapping[str, Any]) -> list[str]:
    """The label of an entry, or the right and the left one of a pair."""
    return [f"{entry['label']}_{word}" for word in SIDES] if entry.get("paired") else [str(entry["label"])]
