"""The families of candidates that a job tries, and how it chooses among them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jointfit.api_types import TrainSpec
from jointfit.data.tasks import Tasks
from jointfit.errors import LimitError
from jointfit.methods import METHODS
from jointfit.methods.composite import AUTO, BLEND, AutoParams, BlendParams
from jointfit.selection import auto, stacking
from jointfit.selection.candidates import expand, families_of
from jointfit.selection.out_of_fold import Choice, OutOfFoldPredictions, Pick
from jointfit.selection.plan import CandidateId, CandidatePath, Role
from jointfit.training.recipe import Encode
from jointfit.training.request import EXPOSURE_LOSS
from jointfit.training.text_forms import TextForms


@dataclass(frozen=True)
class Portfolio:
    """`spec` has been checked, and `tasks` are the training rows as linear methods take them.

    Attributes:
        is_table: the tasks share columns that trees can split.
        has_negative: the features have negative values that will not be rescaled.
        forecasts: the labels are amounts, of which tasks have about one a date.
    """

    spec: TrainSpec
    encode: Encode
    tasks: Tasks
    is_table: bool
    has_negative: bool
    memory_limit: int | None
    text: TextForms
    forecasts: bool = False

    def families(self) -> list[CandidatePath]:
        """Those that the model may come from."""
        if self.spec.method == AUTO:
            return self._auto_families(AutoParams(**self.spec.params))
        if self.spec.method == BLEND:
            return [
                family.model_copy(update={"member": k})
                for k, member in enumerate(BlendParams(**self.spec.params).members)
                for family in self._families(member.method, member.params)
            ]
        return self._families(self.spec.method, self.spec.params)

    def with_baselines(self, families: list[CandidatePath]) -> list[CandidatePath]:
        """Marks the baselines that are being searched anyway, and adds the others."""
        loss = self._given_loss()
        wanted: list[tuple[Role, str, dict[str, Any]]] = [("independent", "independent", loss)]
        if self.tasks.shared:
            wanted.append(("pooled", "pooled", loss))
        if self.is_table:
            wanted.append(("boosted", "boost", auto.PLAIN_TREES | loss))
        if (
            self.tasks.time is not None
            and not self.tasks.n_classes
            and self.tasks.base_score is None
        ):
            wanted.append(("last_period", "last_period", {}))
        if any(f.recipe.self_training and METHODS[f.method].shares for f in families):
            # It tells what the unlabelled rows gave from what sharing gave.
            wanted.append(("self_trained", "independent", {"self_training": True}))
        families = list(families)
        forms = self.text.of_baselines([f.candidates[0] for f in families if f.rank is not None])
        for role, name, params in wanted:
            params = params | forms if METHODS[name].uses_features else params
            for new in self._affordable(name, params, None):
                same = _same(families, new)
                (same or [new])[0].roles.append(role)
                families += [] if same else [new]
        return families

    def choose(self, held_out: OutOfFoldPredictions) -> Choice:
        ranked = held_out.numbers(lambda family: family.rank is not None)
        if self.spec.method == BLEND:
            return self._given_blend(held_out, ranked)
        choice = held_out.alone(held_out.preferred(ranked))
        if self.spec.method != AUTO:
            return choice
        places = [held_out.best([number]) for number in ranked]
        weigh = stacking.forecast_weights if self.forecasts else stacking.learned_weights
        weights = weigh(held_out, places)
        kept = {place: weight for place, weight in zip(places, weights, strict=True) if weight}
        if len(kept) > 1:
            blend = stacking.weighted(held_out, list(kept), list(kept.values()))
            # The weights minimise a smooth loss, which need not be the job's metric.
            if self.forecasts or not held_out.merit(blend).overall < held_out.merit(choice).overall:
                choice = blend
        picks, named = list(choice.picks), held_out.numbers(lambda f: "named_encoder" in f.roles)
        if named and not any(pick.place[0] in named for pick in picks):
            picks.append(Pick(place := held_out.best(named), 0.0, held_out.calibration(place)))
        linear = held_out.numbers(lambda family: "linear" in family.roles)
        picks = sorted(picks, key=lambda pick: (pick.place[0] not in linear, -pick.weight))
        if linear and picks[0].place[0] not in linear:
            place = held_out.preferred(linear)
            picks.insert(0, Pick(place, 0.0, held_out.calibration(place)))
        return choice._replace(picks=picks)

    def default_places(self, families: list[CandidatePath]) -> dict[CandidateId, float]:
        """The candidates, with their weights, where nothing can be held out to choose them."""
        firsts = {f.member: n for n, f in reversed(list(enumerate(families)))}
        places = [(n, len(families[n].candidates) // 2) for _, n in sorted(firsts.items())]
        weights = self._given_weights() or [1.0] * len(places)
        return {place: w / sum(weights) for place, w in zip(places, weights, strict=True)}

    def _given_weights(self) -> list[float]:
        members = BlendParams(**self.spec.params).members if self.spec.method == BLEND else []
        return [member.weight for member in members if member.weight is not None]

    def _given_blend(self, held_out: OutOfFoldPredictions, ranked: list[int]) -> Choice:
        members = range(len(self.spec.params["members"]))
        groups = [[n for n in ranked if held_out.families[n].member == k] for k in members]
        if not all(groups):
            raise LimitError("A member of the blend ran out of memory.", code="memory_limit")
        places = [held_out.best(group) for group in groups]
        weights = self._given_weights() or stacking.learned_weights(held_out, places)
        return stacking.weighted(held_out, places, weights)

    def _given_loss(self) -> dict[str, Any]:
        """The loss that all candidates of `auto`, and the baselines, must have."""
        if self.spec.method == AUTO and self.spec.params.get("loss"):
            return {"loss": self.spec.params["loss"]}
        if self.tasks.base_score is not None:
            return {"loss": auto.log_loss_for(self.tasks) or EXPOSURE_LOSS}
        return {}

    def _auto_families(self, params: AutoParams) -> list[CandidatePath]:
        loss, families = self._given_loss(), list[CandidatePath]()
        for entry in sorted(self._entries(params.methods), key=lambda entry: entry.rank):
            values = entry.params | loss
            if "loss" not in values or METHODS[entry.method].takes_loss(values["loss"]):
                found = self._affordable(entry.method, values, entry.rank)
                families += [new for new in found if not _same(families, new)]
        if not families:
            return self._families((params.methods or ["independent"])[0], loss)
        n_classes, has_exposure = self.tasks.n_classes, self.tasks.base_score is not None
        linear = [f for f in families if f.is_linear]
        if not has_exposure:
            linear = [f for f in linear if f.loss(0, n_classes).link != "log"]
        if not linear and not params.methods:
            linear = self._affordable("bayes" if self.tasks.shared else "independent", {}, None)
            families += linear
        for family in linear:
            family.roles.append("linear")
        for family in families if self.text.named else ():
            family.roles += ["named_encoder"] if family.recipe.encoding.embeds else []
        return families

    def _entries(self, methods: list[str] | None) -> Iterator[auto.Entry]:
        usual = list(auto.entries(self.tasks, self.is_table))
        usual = list(self.text.entries(usual, self.encode, methods or ()))
        usual = usual if self.tasks.time is None else list(auto.dated_entries(usual, self.tasks))
        for entry in usual:
            if methods is None or entry.method in methods:
                yield entry
        for name in dict.fromkeys(methods or ()):
            if name not in [entry.method for entry in usual]:
                yield auto.Entry(3, name, {})

    def _families(self, name: str, params: dict[str, Any]) -> list[CandidatePath]:
        method = METHODS[name]
        params = self.text.filled_in(method, params)
        if self.tasks.base_score is not None and not params.get("loss"):
            params = params | {"loss": EXPOSURE_LOSS}
        families = families_of(method, expand(name, method.params, params), self.encode)
        needed = max(
            method.memory(self.encode(family.recipe.encoding)[1], family.params(k))
            for family in families
            for k in {0, len(family.candidates) - 1}
        )
        if self.memory_limit is not None and needed > self.memory_limit:
            raise LimitError(
                f"`{name}` needs at least {needed / 2**20:,.0f} MiB for these tasks, and a job may "
                f"use {self.memory_limit / 2**20:,.0f} MiB. Use fewer tasks or features, or "
                "raise the workers' memory limit.",
                code="memory_limit",
            )
        return families

    def _affordable(
        self, name: str, params: dict[str, Any], rank: int | None
    ) -> list[CandidatePath]:
        """The families of a method that the user did not ask for, if it can run at all."""
        method, weighted = METHODS[name], self.tasks.weights is not None
        if (self.has_negative and method.nonnegative) or (weighted and not method.takes_weights):
            return []
        try:
            return [f.model_copy(update={"rank": rank}) for f in self._families(name, params)]
        except LimitError:
            return []


def _same(families: list[CandidatePath], new: CandidatePath) -> list[CandidatePath]:
    return [f for f in families if (f.method, f.candidates) == (new.method, new.candidates)]
