"""The families of candidates that a job tries, and how it chooses among them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from jointfit.api_types import TrainSpec
from jointfit.errors import InputError, LimitError
from jointfit.features.encoder import Encoding
from jointfit.methods import METHODS
from jointfit.methods.auto import EXPOSURE_LOSS, DataTraits, Entry, Role
from jointfit.methods.base import Method, clear_errors
from jointfit.methods.composite import AUTO, BLEND, AutoParams, BlendParams
from jointfit.methods.recipe import SoftLabels
from jointfit.selection import stacking
from jointfit.selection.candidates import expand, families_of
from jointfit.selection.out_of_fold import Choice, OutOfFoldPredictions, Pick
from jointfit.selection.plan import CandidateId, CandidatePath, Failure
from jointfit.selection.task_weights import with_task_weights
from jointfit.selection.text_forms import TextForms
from jointfit.selection.training_data import TrainingData
from jointfit.targets.losses import loss_named
from jointfit.targets.target import Target

#: The rank of a method that the user lists for `auto`, where it proposes nothing itself.
_REQUESTED_RANK = 3


@dataclass(frozen=True)
class Portfolio:
    """The candidates for the checked request `spec`.

    Attributes:
        has_negative: the features have negative values that will not be rescaled.
        n_targets: as in `DataTraits`.
        failures: gathers the methods that could not even propose their candidates.
    """

    spec: TrainSpec
    data: TrainingData
    has_negative: bool
    memory_limit: int | None
    text: TextForms
    target: Target
    n_targets: int = 1
    failures: list[Failure] = field(default_factory=list, init=False)

    def families(self) -> list[CandidatePath]:
        """Those that the model may come from."""
        if self.spec.method == AUTO:
            return self._auto_families(AutoParams(**self.spec.params))
        if self.spec.method == BLEND:
            return [
                family.model_copy(update={"member": k})
                for k, member in enumerate(BlendParams(**self.spec.params).members)
                for family in self._families(METHODS[member.method], member.params)
            ]
        return self._families(METHODS[self.spec.method], self.spec.params)

    def with_baselines(self, families: list[CandidatePath]) -> list[CandidatePath]:
        """Marks the baselines that are being searched anyway, and adds the others."""
        roles: list[Role] = ["independent", "pooled", "boosted", "last_period"]
        if any(f.recipe.has(SoftLabels) and METHODS[f.method].shares for f in families):
            roles.append("self_trained")
        families = list(families)
        forms = self.text.of_baselines([f.candidates[0] for f in families if f.rank is not None])
        for role in roles:
            for method, params in self._filling(role):
                given = self._given_loss() | forms if method.uses_features else {}
                for new in self._if_possible(method, params | given, None):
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
        places, forecasts = [held_out.best([n]) for n in ranked], self._traits.is_series
        weigh = stacking.forecast_weights if forecasts else stacking.learned_weights
        weights = weigh(held_out, places)
        kept = {place: weight for place, weight in zip(places, weights, strict=True) if weight}
        if len(kept) > 1:
            blend = stacking.weighted(held_out, list(kept), list(kept.values()))
            # The weights minimise a smooth loss, which need not be the job's metric.
            if forecasts or not held_out.score(blend).overall < held_out.score(choice).overall:
                choice = blend
        alone = [p for p in places if not METHODS[held_out.families[p[0]].method].shares]
        choice = with_task_weights(held_out, choice, alone, forecasts)
        picks, named = list(choice.picks), held_out.numbers(lambda f: "named_encoder" in f.roles)
        if named and not any(pick.place[0] in named for pick in picks):
            picks.append(held_out.pick(held_out.best(named), 0.0))
        linear = held_out.numbers(lambda family: "linear" in family.roles)
        picks = sorted(picks, key=lambda pick: (pick.place[0] not in linear, -pick.weight))
        if linear and picks[0].place[0] not in linear:
            picks.insert(0, held_out.pick(held_out.preferred(linear), 0.0))
        return choice._replace(picks=picks)

    def default_choice(self, families: dict[int, CandidatePath]) -> Choice:
        """Where nothing can be held out: the middle candidate of each member's first family."""
        firsts: dict[int, CandidateId] = {}
        for number, family in families.items():
            firsts.setdefault(family.member, (number, len(family.candidates) // 2))
        weights = self._given_weights() or [1.0] * len(firsts)
        pairs = zip(firsts.values(), weights, strict=True)
        return Choice([Pick(place, weight / sum(weights), None) for place, weight in pairs])

    @cached_property
    def _traits(self) -> DataTraits:
        return self._traits_of(self.data.usual_encoding)

    @property
    def _has_exposure(self) -> bool:
        return self.data.tasks.base_score is not None

    def _traits_of(self, encoding: Encoding) -> DataTraits:
        (encoder, tasks), calendar = self.data.encode(encoding), self.data.context.calendar
        loss = self.spec.params.get("loss") if self.spec.method == AUTO else None
        span, link = None, loss_named(loss, tasks.n_classes).link
        if calendar is not None and tasks.time is not None:
            span = float(np.ptp(calendar.days(tasks.time[tasks.is_labelled])))
        return DataTraits(
            tasks,
            is_table=encoder.shared and encoder.spaces[0].is_table(tasks.X),
            text=self.text.kind(encoding),
            has_other_columns=self.text.has_table,
            time_span=span,
            is_series=calendar is not None and calendar.is_series and not tasks.n_classes,
            may_rescale=self.data.context.label_scale != "shared" and link != "log",
            n_targets=self.n_targets,
            requested=self.spec.params.get("methods") or (),
            effort=self.spec.effort,
        )

    def _filling(self, role: Role) -> list[tuple[Method[Any], dict[str, Any]]]:
        """The method that fills the role on this data, if one does, with its parameters."""
        offers = ((method, method.baselines(self._traits)) for method in self._affordable(METHODS))
        return [(method, roles[role]) for method, roles in offers if role in roles]

    def _affordable(self, names: Iterable[str]) -> list[Method[Any]]:
        methods, is_costly = map(METHODS.__getitem__, names), self._traits.is_costly_to_repeat
        return [m for m in dict.fromkeys(methods) if m.suits_repeated_rows or not is_costly]

    def _given_weights(self) -> list[float]:
        members = BlendParams(**self.spec.params).members if self.spec.method == BLEND else []
        return [member.weight for member in members if member.weight is not None]

    def _given_blend(self, held_out: OutOfFoldPredictions, ranked: list[int]) -> Choice:
        members = range(len(self.spec.params["members"]))
        groups = [[n for n in ranked if held_out.families[n].member == k] for k in members]
        places = [held_out.best(group) for group in groups]
        weights = self._given_weights() or stacking.learned_weights(held_out, places)
        return stacking.weighted(held_out, places, weights)

    def _given_loss(self) -> dict[str, Any]:
        """The loss that all candidates of `auto`, and the baselines, must have."""
        if self.target.loss.params:
            return self.target.loss.params
        if self.spec.method == AUTO and self.spec.params.get("loss"):
            return {"loss": self.spec.params["loss"]}
        if self._has_exposure:
            return self._traits.log_link or {"loss": EXPOSURE_LOSS}
        return {}

    def _auto_families(self, params: AutoParams) -> list[CandidatePath]:
        loss, families, tasks = self._given_loss(), list[CandidatePath](), self._traits.tasks
        entries = sorted(self._entries(), key=lambda pair: (pair[1].rank, pair[0].cost))
        for method, entry in entries:
            values = entry.params | loss
            if "loss" not in values or method.takes_loss(values["loss"]):
                found = self._if_possible(method, values, entry.rank)
                families += [new for new in found if not _same(families, new)]
        if not families:  # This raises the reason why the first cannot run.
            return self._families(entries[0][0], loss)
        linear = [f for f in families if f.is_linear]
        if not self._has_exposure:
            linear = [f for f in linear if f.loss(0, tasks.n_classes).link != "log"]
        for method, values in () if linear or params.methods else self._filling("linear"):
            families += (linear := self._if_possible(method, values, None))
        for family in linear:
            family.roles.append("linear")
        for family in families if self.text.named else ():
            family.roles += ["named_encoder"] * (family.recipe.encoding.text == self.text.named)
        return families

    def _entries(self) -> Iterator[tuple[Method[Any], Entry]]:
        """What the methods propose. Each form of text gets members of its own in the blend."""
        requested = self._traits.requested
        tried = self.text.for_auto(self.data.usual_encoding)
        forms = [(form, self._traits_of(encoding)) for encoding, form in tried]
        for method in self._affordable(requested or METHODS):
            entries = []
            for form, traits in forms:
                if traits.text in method.auto_text or (requested and traits.text != "none"):
                    text = form if method.uses_features else {}
                    # An encoder slows predictions, so it must win by more than noise.
                    extra_rank = traits.text == "embeddings"
                    for rank, params in method.auto_entries(traits):
                        entries.append(Entry(rank + extra_rank, params | text))
            if not forms:
                entries += method.auto_entries(self._traits)
            if requested and not entries:
                entries.append(Entry(_REQUESTED_RANK, {}))
            yield from ((method, entry) for entry in entries)

    def _families(self, method: Method[Any], params: dict[str, Any]) -> list[CandidatePath]:
        params = self.text.filled_in(method, params)
        if self._has_exposure and not params.get("loss"):
            params = params | {"loss": EXPOSURE_LOSS}
        with clear_errors(method.name):
            families = families_of(method, expand(method.name, method.params, params), self.data)
            needed = max(
                method.memory(self.data.preview(family.recipe), family.params(k))
                for family in families
                for k in {0, len(family.candidates) - 1}
            )
        if self.memory_limit is not None and needed > self.memory_limit:
            raise LimitError(
                f"`{method.name}` needs at least {needed / 2**20:,.0f} MiB for these tasks, and a "
                f"job may use {self.memory_limit / 2**20:,.0f} MiB. Use fewer tasks or features, "
                "or raise the workers' memory limit.",
                code="memory_limit",
            )
        return families

    def _if_possible(
        self, method: Method[Any], params: dict[str, Any], rank: int | None
    ) -> list[CandidatePath]:
        """The families of a method that the user did not ask for, if it can run at all."""
        weighted = self.data.tasks.weights is not None
        if (self.has_negative and method.nonnegative) or (weighted and not method.takes_weights):
            return []
        try:
            return [f.model_copy(update={"rank": rank}) for f in self._families(method, params)]
        except InputError as error:
            if not isinstance(error, LimitError):
                self.failures.append(Failure.of(method.name, error))
            return []


def _same(families: list[CandidatePath], new: CandidatePath) -> list[CandidatePath]:
    return [f for f in families if (f.method, f.candidates) == (new.method, new.candidates)]
