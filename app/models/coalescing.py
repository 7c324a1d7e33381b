"""Scoring in one call the one-row requests that arrive together.

A row through a blend is some hundreds of NumPy calls, which cost little more for sixteen rows. No
request waits for company: a group is what has arrived while the last one was scored.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

from jointfit.methods import METHODS
from jointfit.model.model import Model
from jointfit.model.predictor import Answer
from jointfit.wording import withholding

_MOST_ROWS = 64
#: Runs a function, on the event loop or in a thread.
Compute: TypeAlias = Callable[[Callable[[], Any]], Awaitable[Any]]


class _Waiting(NamedTuple):
    row: Any
    task: str
    withholding: bool
    answer: asyncio.Future[Answer | None]


class Coalescer:
    """For use on the event loop only."""

    def __init__(self, model: Model) -> None:
        self._model, self._inputs = model, model.schema.spaces[0]
        self._categories = {n for n, kind in self._inputs.kinds.items() if kind == "category"}
        self._waiting: list[_Waiting] = []
        self._scoring: asyncio.Task[None] | None = None

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """None where little would be saved, or where one row could sway how another is read."""
        schema = model.schema
        first, *others = model.blend.members
        if (METHODS[first.method].linear and not others) or not schema.shared or model.parts:
            return None
        kinds = {*schema.spaces[0].kinds.values()}
        if schema.carried_columns or schema.percentages or kinds - {"category", "boolean"}:
            return None
        return cls(model)

    async def answer(self, X: Any, task: str, compute: Compute) -> Answer | None:
        """None if it is to be answered on its own, as after a warning or error in its group."""
        if type(X) is not list or len(X) != 1 or not self._stands_alone(X[0]):
            return None
        self._waiting.append(waiting := _Waiting(X[0], task, withholding.get(), asyncio.Future()))
        if self._scoring is None or self._scoring.done():
            self._scoring = asyncio.create_task(self._score_all(compute))
        return await waiting.answer

    def _stands_alone(self, row: Any) -> bool:
        """A number written as text does not: its column's other cells settle the decimal mark."""
        if type(row) is not dict:
            return True
        texts = (name for name, cell in row.items() if type(cell) is str)
        return all(name in self._categories or self._inputs.place(name) < 0 for name in texts)

    async def _score_all(self, compute: Compute) -> None:
        while self._waiting:
            await asyncio.sleep(0)  # Requests that the loop has already read join the group.
            group = self._waiting[:_MOST_ROWS]
            del self._waiting[:_MOST_ROWS]
            try:
                answers = await compute(partial(self._score, group))
            except Exception:  # Whoever caused it meets it again, alone.
                answers = None
            for k, waiting in enumerate(group):
                if not waiting.answer.cancelled():
                    waiting.answer.set_result(answers[k] if answers else None)

    def _score(self, group: list[_Waiting]) -> list[Answer] | None:
        if len(group) == 1:
            withholding.set(group[0].withholding)  # Another caller may have started this task.
            return [self._model.answer([group[0].row], group[0].task)]
        whole = self._model.answer(
            [request.row for request in group], [request.task for request in group]
        )
        return None if whole.warnings else [_row_of(whole, k) for k in range(len(group))]


def _row_of(whole: Answer, k: int) -> Answer:
    probabilities = None if whole.probabilities is None else whole.probabilities[k : k + 1]
    scored = None if k else whole.scored  # The first stands for the group in monitoring.
    return Answer([whole.predictions[k]], probabilities, [], classes=whole.classes, scored=scored)
