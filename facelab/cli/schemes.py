"""The command that shows, chooses and edits a project's scheme."""

from pathlib import Path
from typing import Annotated, Any

import typer

from facelab.cli.console import ProjectPath, note, open_study, print_table
from facelab.core.errors import FaceLabError

commands = typer.Typer()
# The details that each change takes.
_TAKES = {
    "--add-point": {"--label", "--definition", "--paired", "--on", "--at"},
    "--add-curve": {"--label", "--paired", "--on", "--at", "--count", "--closed"},
    "--add-patch": {"--label", "--paired", "--on", "--at", "--grid"},
    "--edit": {"--name", "--label", "--definition", "--paired", "--place", "--count", "--grid"},
    "--remove": {"--erase"},
    "--rename": set(),
}


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


@commands.command()
def scheme(
    path: ProjectPath,
    source: Annotated[
        str | None, typer.Argument(metavar="[SCHEME]", help="paper, clinical, a scheme file, or one used before.")
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="OUT.toml", help="Write the scheme, to edit or share.")] = None,
    add_point: Annotated[str | None, _option("Add a point of your own, or a built-in one.", metavar="NAME")] = None,
    add_curve: Annotated[
        str | None, _option("Add a curve of semilandmarks through two or more --at.", metavar="NAME")
    ] = None,
    add_patch: Annotated[str | None, _option("Add a grid of semilandmarks inside four --at.", metavar="NAME")] = None,
    edit: Annotated[str | None, _option("Change a point, curve or patch.", metavar="LABEL")] = None,
    remove: Annotated[str | None, _option("Take a point, curve or patch out of the scheme.", metavar="LABEL")] = None,
    rename: Annotated[str | None, _option("Give the scheme itself another name.", metavar="NAME")] = None,
    forget_others: Annotated[bool, _option("Forget the schemes that were used before.", "--forget-others")] = False,
    at: Annotated[
        list[str] | None, _option("A point's label, or a position in mm on the scan --on.", metavar="LABEL|X,Y,Z")
    ] = None,
    on: Annotated[str | None, _option("The scan that positions lie on.", metavar="SCAN")] = None,
    name: Annotated[str | None, _option("Its new name.")] = None,
    label: Annotated[str | None, _option("What files call it. By default, made from its name.")] = None,
    definition: Annotated[str | None, _option("How to find the point.")] = None,
    paired: Annotated[bool | None, _option("Whether there is a right and a left one.", "--paired/--unpaired")] = None,
    place: Annotated[int | None, _option("The point's place in the click order, from 1.")] = None,
    count: Annotated[int | None, _option("A curve's semilandmarks: 10 unless given.")] = None,
    closed: Annotated[bool | None, _option("Join the curve's last point to its first.", "--closed")] = None,
    grid: Annotated[str | None, _option("A patch's rows and columns: 4x4 unless given.", metavar="RxC")] = None,
    erase: Annotated[bool | None, _option("With --remove: delete its points from the scans too.", "--erase")] = None,
) -> None:
    """Show, choose or edit which points, curves and patches are placed, and in what order."""
    actions = dict(zip(_TAKES, (add_point, add_curve, add_patch, edit, remove, rename), strict=True))
    details: dict[str, object] = {
        "--at": at,
        "--on": on,
        "--name": name,
        "--label": label,
        "--definition": definition,
        "--paired": paired,
    }
    details |= {"--place": place, "--count": count, "--closed": closed, "--grid": grid, "--erase": erase}
    changes = _require_one_change(actions, details)

    from facelab.core.workflows.annotation import scheme_additions as additions
    from facelab.core.workflows.annotation import scheme_editing, schemes

    points, shape = [_point(text) for text in at or ()], _grid(grid) if grid else None
    with open_study(path, write=source is not None or changes or forget_others) as study:
        for remark in () if source is None else schemes.set_scheme(study, source).notes:
            note(f"Note: {remark}")
        common: dict[str, Any] = {
            "label": label or "",
            "paired": bool(paired),
            "scan_id": study.scan(on).id if on else None,
        }
        if add_point is not None:
            if len(points) > 1 or any(isinstance(point, str) for point in points):
                raise FaceLabError("A point takes one --at, as X,Y,Z.")
            additions.add_point(
                study, add_point, definition=definition or "", position=next(iter(points), None), **common
            )
        elif add_curve is not None:
            count = additions.DEFAULT_COUNT if count is None else count
            additions.add_curve(study, add_curve, points, count=count, closed=bool(closed), **common)
        elif add_patch is not None:
            additions.add_patch(study, add_patch, points, grid=shape or additions.DEFAULT_GRID, **common)
        elif edit is not None:
            scheme_editing.change(
                study,
                edit,
                name=name,
                new_label=label,
                definition=definition,
                paired=paired,
                place=place,
                count=count,
                grid=shape,
            )
        elif remove is not None:
            scheme_editing.remove(study, remove, erase=bool(erase))
        elif rename is not None:
            scheme_editing.rename_scheme(study, rename)
        if forget_others:
            schemes.forget_other_schemes(study)
        if save:
            schemes.save_scheme(study, save)
        chosen, others = study.scheme, schemes.other_schemes(study)
    print(f"Scheme: {chosen.name}. Landmarks: {len(chosen.labels)}. Measurements: {len(chosen.measurements)}.\n")
    print_table(("label", "name"), ((each, chosen.definitions[each].name) for each in chosen.labels))
    if chosen.groups:
        print()
        rows = ((each.label, each.name, len(each.labels), ", ".join(each.points)) for each in chosen.groups.values())
        print_table(("curve or patch", "name", "semilandmarks", "through"), rows)
    if others:
        note(f"Used before, and still to be had by name: {'; '.join(others)}.")
    if (add_point or add_curve or add_patch) and any(not isinstance(point, str) for point in points):
        note("`facelab detect` proposes the new points on the other scans.")


def _require_one_change(actions: dict[str, str | None], details: dict[str, Any]) -> bool:
    """Whether there is a change. Options that would be passed over are refused."""
    chosen = [option for option, value in actions.items() if value is not None]
    if len(chosen) > 1:
        raise FaceLabError(f"Make one change at a time, not {' and '.join(chosen)}.")
    for option in (option for option, value in details.items() if value is not None):
        if not chosen or option not in _TAKES[chosen[0]]:
            raise FaceLabError(f"{option} goes with {' or '.join(each for each in _TAKES if option in _TAKES[each])}.")
    return bool(chosen)


def _point(text: str) -> str | list[float]:
    if "," not in text:
        return text.strip()
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise FaceLabError(
            f"--at takes one label, or three numbers as X,Y,Z, not {text!r}. Repeat it for each point."
        ) from None


def _grid(text: str) -> tuple[int, int]:
    rows, _, columns = text.lower().partition("x")
    if not (rows.strip().isdecimal() and columns.strip().isdecimal()):
        raise FaceLabError(f"Write --grid as rows and columns, such as 4x6, not {text!r}.")
    return int(rows), int(columns)
