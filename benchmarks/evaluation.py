"""Times the evaluation and plotting of a large score matrix.

python -m benchmarks.evaluation [--size 4000]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.reporting import show
from facelab.core.evaluation.canvas import Canvas
from facelab.core.evaluation.pair_files import read_pair_table
from facelab.core.evaluation.protocols import Protocol, choose_pairs
from facelab.core.evaluation.results import Evaluation, Origin
from facelab.core.evaluation.scores import Sample


def distinct_people(size: int) -> tuple[Protocol, list[Sample]]:
    return Protocol(), [Sample(f"{role}{n}", f"s{n}", role=role) for role in ("gallery", "probe") for n in range(size)]


def all_against_all(size: int) -> tuple[Protocol, list[Sample]]:
    """About nine scans a person, as in FRGC v2."""
    return Protocol("all-against-all"), [Sample(f"scan{n}", f"s{n // 9}") for n in range(size)]


def time_case(case: Callable[[int], tuple[Protocol, list[Sample]]], size: int) -> None:
    protocol, samples = case(size)
    scores = np.random.default_rng(101).normal(size=(size, size)) - 4.5 * choose_pairs(protocol, samples).genuine

    start = time.perf_counter()
    result = Evaluation.of(Origin("random"), str(protocol), choose_pairs(protocol, samples), scores)
    result.as_dict()
    from facelab.core.evaluation.plots import curves  # the first case pays for importing matplotlib, as a user does

    pictures = [Canvas().render(plot, "png") for plot in curves([result])]
    figure = f"{size:,} x {size:,}, {case.__name__.replace('_', ' ')}: intervals and {len(pictures)} plots, s"
    show(figure, time.perf_counter() - start, "under 5")


def time_reading(size: int) -> None:
    row = ",".join(f"{score:.6f}" for score in np.random.default_rng(101).random(size))
    lines = [",".join(["probe", *(f"gallery{n}" for n in range(size))]), *(f"probe{n},{row}" for n in range(size))]
    with TemporaryDirectory() as folder:
        path = Path(folder, "scores.csv")
        path.write_text("\n".join(lines))
        start = time.perf_counter()
        read_pair_table(path)
        show("Reading such a matrix from another program's CSV file, s", time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=4000, help="probes, and gallery scans")
    size = parser.parse_args().size
    for case in distinct_people, all_against_all:
        time_case(case, size)
    time_reading(size)


if __name__ == "__main__":
    main()
