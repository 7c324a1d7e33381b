"""The table of methods. Validation, search, OpenAPI, the commands and the console all read it."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from jointfit.api_types import MethodInfo
from jointfit.methods.base import Method
from jointfit.methods.bayes import Bayes
from jointfit.methods.boost import Boost
from jointfit.methods.clustered import Clustered
from jointfit.methods.composite import AUTO, COMPOSITES
from jointfit.methods.csl_mtmv import CSLMTMV
from jointfit.methods.dirty import Dirty
from jointfit.methods.forest import RandomForest
from jointfit.methods.gmtl import GMTL
from jointfit.methods.gp import GP
from jointfit.methods.graph import Graph
from jointfit.methods.history import LastPeriodMethod, Seasonal, ThetaMethod
from jointfit.methods.independent import Independent
from jointfit.methods.item2 import IteM2
from jointfit.methods.lags import LagsMethod
from jointfit.methods.mtda import MTDA
from jointfit.methods.mtfl import MTFL
from jointfit.methods.mtnmf import MTNMF
from jointfit.methods.nmf import NMF
from jointfit.methods.pooled import Pooled
from jointfit.methods.regmvmt import RegMVMTMethod
from jointfit.methods.rmtfl import RMTFL
from jointfit.methods.rmtl import RMTL
from jointfit.methods.temporal import Temporal
from jointfit.methods.tsvm import TSVM

METHODS: dict[str, Method[Any]] = {
    method.name: method
    for method in (
        MTFL(),
        MTNMF(),
        Bayes(),
        Boost(),
        RandomForest(),
        GP(),
        Independent(),
        Pooled(),
        LagsMethod(),
        Seasonal(),
        ThetaMethod(),
        LastPeriodMethod(),
        Dirty(),
        RMTFL(),
        RMTL(),
        GMTL(),
        Graph(),
        Temporal(),
        Clustered(),
        RegMVMTMethod(),
        IteM2(),
        CSLMTMV(),
        MTDA(),
        TSVM(),
        NMF(),
    )
}


def register(method: Method[Any]) -> None:
    """Make a method from outside the library usable by its name, in this process."""
    METHODS[method.name] = method
    describe.cache_clear()


def names_where(able: Callable[[Method[Any]], bool]) -> str:
    """The methods that can do something, for an error message."""
    return ", ".join(f"`{name}`" for name, method in METHODS.items() if able(method))


@cache
def describe() -> list[MethodInfo]:
    composites = [
        MethodInfo(
            name=name,
            summary=params.__doc__ or "",
            problems=["regression", "classification"],
            feature_spaces=["shared", "per_task"],
            searched=["method"] if name == AUTO else [],
            has_transform=False,
            adds_tasks=True,
            takes_weights=True,
            params=params.model_json_schema(),
        )
        for name, params in COMPOSITES.items()
    ]
    return composites + [
        MethodInfo(
            name=method.name,
            summary=method.summary,
            problems=list(method.problems),
            feature_spaces=["shared", "per_task"] if method.per_task else ["shared"],
            searched=list(method.searched),
            has_transform=method.has_space,
            adds_tasks=method.extendable,
            takes_weights=method.takes_weights,
            params=method.params.model_json_schema(),
        )
        for method in METHODS.values()
    ]


# An installed package can list modules that call `register`, which every process then imports.
for _plugin in entry_points(group="jointfit.methods"):
    _plugin.load()
