"""Scoring in one call the one-row requests that arrive together.

A row through a blend is some hundreds of NumPy calls, which cost little more for sixteen rows. No
request waits for company: a group is what one turn of the event loop has brought.
"""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple, Self

from jointfit.errors import JointfitError
from jointfit.methods.composite import BLEND
from jointfit.model.model import Model
from jointfit.model.predictor import Answer

_MOST_ROWS = 64


class _Waiting(NamedTuple):
    row: Any
    task: str
    answer: asyncio.Future[Answer | None]


class Coalescer:
    """For use on the event loop only."""

    def __init__(self, model: Model) -> None:
        self._model, self._inputs = model, model.matcher.spaces[0]
        self._categories = {n for n, kind in self._inputs.kinds.items() if kind == "category"}
        self._waiting: list[_Waiting] = []

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """None where little would be saved, or where one row could sway how another is read."""
        matcher = model.matcher
        if model.info.method not in (BLEND, "boost") or not matcher.shared:
            return None
        kinds = {*matcher.spaces[0].kinds.values()}
        if matcher.carried_columns or matcher.percentages or kinds - {"category", "boolean"}:
            return None
        return cls(model)

    async def answer(self, X: Any, task: str) -> Answer | None:
        """None if the request is to be answered on its own, as it is for any warning or error."""
        if type(X) is not list or len(X) != 1 or not self._stands_alone(X[0]):
            return None
        loop = asyncio.get_running_loop()
        if not self._waiting or len(self._waiting) == _MOST_ROWS:
            self._waiting = []
            loop.call_soon(self._score, self._waiting)
        self._waiting.append(own := _Waiting(X[0], task, loop.create_future()))
        return await own.answer

    def _stands_alone(self, row: Any) -> bool:
        """A number written as text does not: its column's other cells settle the decimal mark."""
        if type(row) is not dict:
            return True
        texts = (name for name, cell in row.items() if type(cell) is str)
        return all(name in self._categories or self._inputs.place(name) < 0 for name in texts)

    def _score(self, group: list[_Waiting]) -> None:
        if group is self._waiting:
            self._waiting = []
        whole = None
        try:
            if len(group) > 1:
                with suppress(JointfitError):
                    whole = self._model.answer([w.row for w in group], [w.task for w in group])
        finally:
            for k, waiting in enumerate(group):
                if not waiting.answer.cancelled():
                    own = None if whole is None or whole.warnings else _row_of(whole, k)
                    waiting.answer.set_result(own)


def _row_of(whole: Answer, k: int) -> Answer:
    probabilities = None if whole.probabilities is None else whole.probabilities[k : k + 1]
    return Answer([whole.predictions[k]], probabilities, [], classes=whole.classes)
