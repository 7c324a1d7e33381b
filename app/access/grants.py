"""What an API key allows."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Grant:
    """The routes that `access` opens are in `policy`. None stands for no restriction.

    Attributes:
        key_name: None where no stored key was used.
        models: the only names, ids or references such as `name@production` that it may call.
        tasks: the only tasks that it may ask about.
    """

    access: Literal["full", "predict-only", "metrics-only"] = "full"
    key_name: str | None = None
    models: frozenset[str] | None = None
    tasks: frozenset[str] | None = None

    def covers(self, *refs: str | None) -> bool:
        """Whether it may call the model that goes by any of these references."""
        return self.models is None or not self.models.isdisjoint(refs)


UNRESTRICTED = Grant()
