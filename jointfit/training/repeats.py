"""Which newer rows are earlier rows sent again, and which merely look like them.

Where columns have few values, a fresh observation often equals an old one. So equal rows count as
repeats only on evidence: an id or a date, or an overlap that chance cannot explain.
"""

import numpy as np

from jointfit.types import Array, Bools, Floats, Ints

#: Rows in the same order are taken for an overlap if chance would match them less often than this.
_OVERLAP_CHANCE = 1e-4
#: How many standard deviations beyond chance the count of matching rare rows must lie.
_DEVIATIONS = 4
#: Any odd number serves as the base of a rolling hash modulo 2**64.
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


def find_repeats(
    keys: Array, task: Ints, ids: Array | None, newer: Bools, earlier: Bools
) -> tuple[Bools, Bools]:
    """Masks of the `newer` rows that are repeats, and of the `earlier` rows that they repeat.

    Rows match one for one. They come task by task, each in the order sent.

    Args:
        keys: (n,) a hash of everything in each row, its task included.
        ids: (n,) a hash of each row's task with its date and id, if rows have either.
    """
    codes = np.unique(keys, return_inverse=True)[1]
    n_old, n_new = (np.bincount(codes[side], minlength=len(keys)) for side in (earlier, newer))
    if not np.minimum(n_old, n_new).any():
        return np.zeros_like(newer), np.zeros_like(earlier)
    key_task = np.zeros(len(keys), np.int64)
    key_task[codes] = task
    sent_again = _in_equal_groups(keys, task if ids is None else ids, newer, earlier, ids is None)
    sent_again |= _in_overlap(keys, codes, task, newer, earlier)
    counts = np.minimum(np.bincount(codes[sent_again], minlength=len(keys)), n_old)
    counts += _beyond_chance(n_old - counts, n_new - counts, key_task)
    return _leading(codes, newer, counts), _leading(codes, earlier, counts)


def pair_off(keys: Array, first: Bools, second: Bools) -> tuple[Bools, Bools]:
    """Those of the `first` and of the `second` rows that match one for one, by equal keys."""
    codes = np.unique(keys, return_inverse=True)[1]
    pairs = np.minimum(*(np.bincount(codes[side], minlength=len(keys)) for side in (first, second)))
    return _leading(codes, first, pairs), _leading(codes, second, pairs)


def _in_equal_groups(
    keys: Array, groups: Array, newer: Bools, earlier: Bools, all_or_none: bool
) -> Bools:
    """The newer rows of each group that has exactly the same rows on both sides, in any order.

    One small task of many can be equal by chance, so tasks count only if all of them are.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sums = np.zeros((2, groups.max() + 1), np.uint64)
    for total, side in zip(sums, (earlier, newer), strict=True):
        np.add.at(total, groups[side], keys[side])
    equal, on_both_sides = sums[0] == sums[1], sums.all(axis=0)
    if all_or_none and not equal[on_both_sides].all():
        return np.zeros_like(newer)
    return newer & equal[groups]


def _in_overlap(keys: Array, codes: Ints, task: Ints, newer: Bools, earlier: Bools) -> Bools:
    """The newer rows that overlap their task's earlier rows in the same order, as exports do.

    The two sequences are slid along each other. A shift counts if all the rows that face each other
    are equal, and are too many or too rare to be so by chance.
    """
    old, new = np.flatnonzero(earlier), np.flatnonzero(newer)
    n_old, n_new = (np.bincount(task[rows], minlength=task.max() + 1) for rows in (old, new))
    n_shifts = np.where((n_old > 0) & (n_new > 0), n_old + n_new - 1, 0)
    t = np.repeat(np.arange(len(n_shifts)), n_shifts)
    # At each shift, the task's first newer row faces its earlier row of this number.
    shift = np.arange(len(t)) - _starts(n_shifts)[t] - (n_new[t] - 1)
    length = np.minimum(n_old[t], shift + n_new[t]) - np.maximum(shift, 0)
    i, j = _starts(n_old)[t] + np.maximum(shift, 0), _starts(n_new)[t] + np.maximum(-shift, 0)

    powers = np.cumprod(np.full(max(len(old), len(new)), _HASH_BASE))
    old_sums, new_sums = (_sums_before(keys[rows] * powers[: len(rows)]) for rows in (old, new))
    old_hash, new_hash = old_sums[i + length] - old_sums[i], new_sums[j + length] - new_sums[j]
    surprise = _sums_before(_surprise(codes[old], task[old]))
    evidence = surprise[i + length] - surprise[i] - np.log(n_shifts[t] / _OVERLAP_CHANCE)
    found = (old_hash * powers[j] == new_hash * powers[i]) & (evidence > 0)

    edges = np.zeros(len(new) + 1, np.int64)
    np.add.at(edges, j[found], 1)
    np.add.at(edges, (j + length)[found], -1)
    overlapping = np.zeros_like(newer)
    overlapping[new] = np.cumsum(edges[:-1]) > 0
    return overlapping


def _surprise(codes: Ints, task: Ints) -> Floats:
    """-log of each row's chance in its task, allowing for sorted files, where equal rows adjoin."""
    follows_equal = np.append(False, codes[1:] == codes[:-1])
    n_rows = np.bincount(task)[task]
    stays = np.bincount(task, follows_equal)[task] / n_rows
    return -np.log(stays * follows_equal + (1 - stays) * np.bincount(codes)[codes] / n_rows)


def _beyond_chance(n_old: Ints, n_new: Ints, key_task: Ints) -> Ints:
    """For each distinct row, how many of its newer copies are more than chance would bring.

    The test is on rows that occur exactly twice. If all rows are separate observations, their two
    copies fall on either side at random, so pairs within one side tell how many to expect across.
    """
    old_rows, new_rows = (np.bincount(key_task, counts) for counts in (n_old, n_new))
    compared = (old_rows > 0) & (new_rows > 0)
    old_rows, new_rows = old_rows * compared, new_rows * compared
    n_old, n_new = n_old * compared[key_task], n_new * compared[key_task]
    total, pairs_within = n_old + n_new, old_rows @ (old_rows - 1) + new_rows @ (new_rows - 1)
    odds = 2 * (old_rows @ new_rows) / max(pairs_within, 1)
    n_across = np.count_nonzero((n_old == 1) & (n_new == 1))
    n_within = np.count_nonzero(total == 2) - n_across
    # Where most rows are common, few occur exactly twice, and none within a side proves little.
    common_share = total[np.maximum(n_old, n_new) > 1].sum() / max(total.sum(), 1)
    expected = (n_within + 3 * common_share) * odds
    if n_across <= expected + _DEVIATIONS * np.sqrt(expected * (1 + odds)):
        return np.zeros_like(total)
    # Rare rows show what share of the newer rows are repeats, and common ones follow that share.
    repeated_share = (n_across - expected) / np.count_nonzero((n_new == 1) & (n_old <= 1))
    matches, is_rare = np.minimum(n_old, n_new), n_old == 1
    n_common = repeated_share * new_rows.sum() - (n_across - expected)
    common_rate = min(n_common / max(matches[~is_rare].sum(), 1), 1)
    repeats = matches * np.where(is_rare, 1 - expected / n_across, common_rate)
    return np.diff(np.rint(_sums_before(repeats))).astype(np.int64)


def _leading(codes: Ints, among: Bools, counts: Ints) -> Bools:
    """The first `counts[c]` of these rows that have each code c."""
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    rank = np.arange(len(rows)) - np.searchsorted(codes[rows], codes[rows])
    found = np.zeros(len(codes), bool)
    found[rows] = rank < counts[codes[rows]]
    return found


def _starts(sizes: Ints) -> Ints:
    return np.cumsum(sizes) - sizes


def _sums_before(values: Array) -> Array:
    return np.concatenate([np.zeros(1, values.dtype), np.cumsum(values)])
