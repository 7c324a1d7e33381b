"""Whether the report, and the choice that `auto` makes, can be believed.

python -m benchmarks.honesty [--draws 10]
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.data import Draw, landmine, school
from benchmarks.generated import linear_tasks
from benchmarks.library import dataset_of, train
from benchmarks.results import print_table, require

#: The figure under test, and what it should be.
Pair = tuple[float, float]


def shuffled(draw: Draw, seed: int) -> Draw:
    rng = np.random.default_rng(seed)
    return replace(
        draw, train={name: (X, rng.permutation(y)) for name, (X, y) in draw.train.items()}
    )


def on_noise(source: str, seed: int) -> tuple[Pair, bool]:
    """The report's AUC against chance, and whether it claimed that sharing helped."""
    if source == "Landmine":
        draw = landmine(seed)
    else:
        draw = linear_tasks(seed, 0.7, problem="classification")
    report = train(shuffled(draw, seed), seed=seed).report
    claims = [report.versus_independent.verdict, report.versus_pooled.verdict]
    return (report.model.overall["roc_auc"], 0.5), report.sharing_helped or "better" in claims


def against(baseline: str, problem: str, seed: int) -> tuple[Pair, bool]:
    """Test loss of `auto`, and of the baseline that is right for these tasks."""
    draw = linear_tasks(seed, 1.0 if baseline == "pooled" else 0.0, problem=problem)
    metric = "rmse" if problem == "regression" else "log_loss"
    test = dataset_of(draw, draw.test)
    auto, other = (train(draw, method=m, seed=seed) for m in ("auto", baseline))
    return (auto.evaluate(test).overall[metric], other.evaluate(test).overall[metric]), False


def on_school(seed: int) -> tuple[Pair, bool]:
    draw = school(seed)
    model = train(draw, seed=seed)
    tested = model.evaluate(dataset_of(draw, draw.test))
    return (model.report.model.overall["rmse"], tested.overall["rmse"]), False


def verdicts_on_repeats(seed: int) -> list[tuple[object, ...]]:
    """The report's verdicts on rows given once, twice, three times, and each two or three times.

    The draws take turns at regression and classes, and at related, unrelated and shuffled labels.
    """
    problem = ("regression", "classification")[seed % 2]
    draw = linear_tasks(seed, 0.0 if seed % 3 == 1 else 0.7, problem=problem, tasks=6)
    draw = shuffled(draw, seed) if seed % 3 == 2 else draw
    found = []
    for times in 1, 2, 3, np.random.default_rng(seed).integers(2, 4, 30):
        rows = {
            name: (X.repeat(times, axis=0), y.repeat(times)) for name, (X, y) in draw.train.items()
        }
        report = train(replace(draw, train=rows), seed=seed).report
        against = report.versus_independent, report.versus_pooled, report.versus_boosted
        found.append((report.sharing_helped, *(own and own.verdict for own in against)))
    return found


#: Each check's name, and what it measures on one seed.
_CHECKS: list[tuple[str, Callable[[int], tuple[Pair, bool]]]] = [
    *(
        (f"{source}, labels shuffled: the report's AUC, and chance", partial(on_noise, source))
        for source in ("Generated tasks", "Landmine")
    ),
    *(
        (
            f"{tasks} tasks: test {metric} of `auto`, and of `{name}`",
            partial(against, name, problem),
        )
        for tasks, name in (("Unrelated", "independent"), ("Identical", "pooled"))
        for problem, metric in (("regression", "RMSE"), ("classification", "log loss"))
    ),
    ("School: the report's RMSE, and the test rows'", on_school),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tiny", action="store_true", help="the first check, on two draws")
    arguments = parser.parse_args()
    checks, draws = (_CHECKS[:1], 2) if arguments.tiny else (_CHECKS, arguments.draws)
    seeds = range(arguments.first_seed, arguments.first_seed + draws)
    rows, claims, repeated = [], 0, seeds[:1] if arguments.tiny else seeds
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        for name, measure in checks:
            pairs, claimed = zip(*pool.map(measure, seeds), strict=True)
            claims += sum(claimed)
            found, expected = np.transpose(pairs)
            gap, error = (
                np.mean(found - expected),
                np.std(found - expected, ddof=1) / len(seeds) ** 0.5,
            )
            means = [f"{figures.mean():.4f}" for figures in (found, expected)]
            rows.append([name, *means, f"{gap:+.4f} ± {error:.4f}"])
            print(rows[-1], flush=True)
        changed = sum(len(set(own)) > 1 for own in pool.map(verdicts_on_repeats, repeated))
    print()
    print_table(["Check", "First", "Second", "Difference"], rows)
    print(f"Gains claimed on shuffled labels: {claims} in {2 * len(seeds)} reports.")
    print(f"Draws in which repeating the rows changed a verdict: {changed} of {len(repeated)}.")
    require(not claims, "A report claimed a gain on shuffled labels.")
    require(not changed, "Repeating the rows changed a verdict.")


if __name__ == "__main__":
    main()
