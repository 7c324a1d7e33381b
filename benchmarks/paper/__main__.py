"""Reproduce the MTNMF paper's Tables 2–4 and Figures 3–4, and time its methods' default jobs."""

import argparse
from pathlib import Path

from benchmarks import data
from benchmarks.paper import default_jobs, figures, tables

PARTS = ("jobs", "tables", "figures")
TABLE_DRAWS, FIGURE_DRAWS = 2, 1


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--draws",
        type=int,
        help=f"by default {TABLE_DRAWS} for a table and {FIGURE_DRAWS} for a figure",
    )
    parser.add_argument("--seed", type=int, default=0, help="the first draw's")
    parser.add_argument("--labels", type=int, nargs="+", default=[20, 50, 100, 150])
    parser.add_argument("--images", type=Path, default=data.OUT, help="the figures' folder")
    parser.add_argument("--tiny", action="store_true", help="Table 4 with ten labels a task")
    given = parser.parse_args()
    if given.tiny:
        tables.show(range(1), tables.TINY)
        return

    def seeds(draws: int) -> range:
        return range(given.seed, given.seed + (given.draws or draws))

    if "jobs" in given.only:
        default_jobs.show(given.seed)
    if "tables" in given.only:
        tables.show(seeds(TABLE_DRAWS))
    if "figures" in given.only:
        figures.show(seeds(FIGURE_DRAWS), given.labels, given.images)


if __name__ == "__main__":
    main()
