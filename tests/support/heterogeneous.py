"""Small classification tasks that each have features of their own."""

import numpy as np
from scipy import sparse

from jointfit.data.tasks import Tasks


def own_features(seed, classes, *, widths=(9, 30, 14), rows=24, labelled=12, shared=False):
    """Nonnegative tasks, one for each of `widths`; `classes` is a count, or a list for each task.

    A class raises every `n_classes`-th column of a task, so the tasks can be learned.
    """
    rng = np.random.default_rng(seed)
    sets = [range(classes)] * len(widths) if isinstance(classes, int) else classes
    n_classes = max(max(own) for own in sets) + 1
    blocks, labels = [], []
    for t, (width, own) in enumerate(zip(widths, sets, strict=True)):
        y = np.resize(own, rows)
        raised = (np.arange(width) + (0 if shared else t)) % n_classes == y[:, None]
        blocks.append(rng.random((rows, width)) * (1 + 2 * raised))
        labels.append(np.where(np.arange(rows) < labelled, y, np.nan))
    return Tasks(
        tuple(f"task {t}" for t in range(len(widths))),
        np.arange(len(widths) + 1) * rows,
        (np.vstack(blocks),) if shared else tuple(blocks),
        shared,
        np.concatenate(labels),
        n_classes,
    )


def stored(X, as_sparse):
    return sparse.csr_array(X) if as_sparse else X


def predicted(head, tasks):
    scores = head.score_tasks(tasks)
    return scores.argmax(axis=1) if tasks.n_outputs > 1 else (scores[:, 0] > 0).astype(int)
