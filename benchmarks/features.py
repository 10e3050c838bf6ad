"""Times every feature through the command line, the API and the window: python -m benchmarks.features [--only SIZE ...]

small  a study of 30 scans of about 60,000 triangles
many   500 such scans
dense  3 scans of up to 2 million triangles

It needs a display (or xvfb-run). Command times include starting Python; compiled code is already cached.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import facelab
from facelab.core.workflows.demo import write_demo_scans

SIZES = {
    "small": {"people": 4, "controls": 2, "probes": 3},
    "many": {"people": 100, "controls": 10, "probes": 3, "strangers": 30},
    "dense": {"people": 1, "controls": 0, "probes": 1, "strangers": 1, "spacing": 0.25},
}
SCAN, PROBE = "person01_gallery", "person01_smile"


def jobs(project: Path, scans: Path, out: Path) -> dict[str, tuple[list[object], Callable[[], object]]]:
    """Each feature's command, and its call."""
    manifest, probe, table = scans / "manifest.csv", scans / f"{PROBE}.ply", out / "points.csv"
    mesh, report = out / "smile.ply", out / "report.html"
    listed = {
        "import": (["import", project, manifest], lambda: facelab.import_scans(project, manifest)),
        "info --json": (["info", project, "--json"], lambda: facelab.info(project)),
        "detect": (["detect", project], lambda: facelab.detect(project)),
        "register": (["register", project], lambda: facelab.register(project)),
        "shape": (["shape", project], lambda: facelab.shape(project)),
        "asymmetry": (["asymmetry", project, SCAN], lambda: facelab.asymmetry(project, SCAN)),
        "check": (["check", project], lambda: facelab.check(project)),
        "measure": (["measure", project, out / "measures.csv"], lambda: facelab.measure(project)),
        "export": (["export", project, table], lambda: facelab.export(project, table)),
        "convert": (["convert", table, out / "points.tps"], lambda: facelab.convert(table, out / "points.tps")),
        "synthesize": (
            ["synthesize", project, SCAN, mesh, "--expression", "smile"],
            lambda: facelab.synthesize(project, SCAN, mesh, expression="smile"),
        ),
        "compare": (["compare", project, SCAN, PROBE], lambda: facelab.compare(project, SCAN, PROBE)),
    }
    for method in ("robust", "lu-jain", "warp"):
        listed[f"match {method}"] = ["match", project, "-m", method], lambda name=method: facelab.match(project, name)
    return listed | {
        "identify": (["identify", project, probe], lambda: facelab.identify(project, probe)),
        "verify": (["verify", project, probe, "person01"], lambda: facelab.verify(project, probe, "person01")),
        "evaluate with a report": (
            ["evaluate", project, "--report", report],
            lambda: facelab.evaluate(project, report=report),
        ),
        "remove": (["remove", project, "person01_gallery"], lambda: facelab.remove(project, "person01_gallery")),
    }


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def run_command(arguments: list[object]) -> None:
    done = subprocess.run([sys.executable, "-m", "facelab", *map(str, arguments)], capture_output=True, text=True)
    if "Error:" in done.stderr:
        sys.exit(done.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=SIZES, default=SIZES)
    for size in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_demo_scans(folder / "scans", **SIZES[size])
            commands, calls = (jobs(folder / name, folder / "scans", folder) for name in ("cli.h5", "api.h5"))
            print(f"\n{size:<30}{'command, s':>12}{'API, s':>12}")
            for name in commands:
                if name == "remove":  # last, since the window needs the whole study
                    window = ["-m", "benchmarks.window", str(folder / "api.h5"), "--switches", "6"]
                    subprocess.run([sys.executable, *window], check=True)
                called = seconds(calls[name][1])
                print(f"{name:<30}{seconds(run_command, commands[name][0]):>12.2f}{called:>12.2f}", flush=True)


if __name__ == "__main__":
    main()
