import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jointfit.data.tasks import Tasks
from jointfit.selection.folds import SplitSpec, make_folds


def tasks_of(sizes, labelled=1.0):
    n, rng = sum(sizes), np.random.default_rng(0)
    y = np.where(rng.random(n) < labelled, rng.normal(size=n), np.nan)
    return Tasks(
        tuple(map(str, range(len(sizes)))), np.cumsum([0, *sizes]), (np.ones((n, 1)),), True, y
    )


@given(st.lists(st.integers(1, 15), min_size=1, max_size=8), st.sampled_from([0.6, 1.0]))
def test_a_row_is_scored_at_most_once_and_never_while_trained_on(sizes, labelled):
    tasks = tasks_of(sizes, labelled)
    folds = make_folds(tasks, SplitSpec(), 0)
    times = sum((folds.held_out(k) for k in folds.numbers), np.zeros(sum(sizes), int))
    assert (times == folds.scored).all()
    assert not (folds.scored & ~tasks.is_labelled).any()
    assert not any((folds.held_out(k) & folds.training(k)).any() for k in folds.numbers)


def test_a_small_task_always_keeps_a_label_to_train_on():
    tasks = tasks_of([1, 2, 3, 30])
    folds = make_folds(tasks, SplitSpec(), 0)
    assert folds.scored.tolist() == [False] + [True] * 35
    assert all(set(tasks.row_task[folds.training(k)]) == {0, 1, 2, 3} for k in folds.numbers)


def test_by_time_no_task_sees_any_future():
    time = np.random.default_rng(1).integers(40, size=90).astype(float)
    folds = make_folds(tasks_of([30, 30, 30]), SplitSpec(time=time), 0)
    assert len(folds.numbers) > 2
    for k in folds.numbers:
        assert time[folds.training(k)].max() < time[folds.held_out(k)].min()


def test_groups_stay_whole_across_tasks():
    group = np.arange(90) % 13
    folds = make_folds(tasks_of([30, 30, 30]), SplitSpec(group=group), 0)
    assert folds.scored.all()
    for k in folds.numbers:
        assert not set(group[folds.training(k)]) & set(group[folds.held_out(k)])


def test_given_folds_are_used_as_given():
    fold = np.arange(60) % 3
    folds = make_folds(tasks_of([30, 30]), SplitSpec(fold=fold), 0)
    assert [set(fold[folds.held_out(k)]) for k in folds.numbers] == [{0}, {1}, {2}]
