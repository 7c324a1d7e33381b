"""In which forms a job tries its text columns: as words, character n-grams or embeddings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, get_args

from jointfit.api_types import TrainSpec
from jointfit.data.summary import DatasetSummary
from jointfit.errors import InputError
from jointfit.methods.auto import TextKind
from jointfit.methods.base import Method
from jointfit.types import CHARACTERS, NO_TEXT, TEXT_FORMS, WORDS
from jointfit.wording import ADD_ENCODER, listed, quoted


@dataclass(frozen=True)
class TextForms:
    """What a request leaves open about text. On data without any, it changes nothing.

    Attributes:
        has_table: there are features other than text.
        stored: the names of all encoders at hand.
        asked: the request's `text_encoder`.
        encoders: those that are tried where the parameters name no form.
        characters: whether `auto` tries character n-grams.
    """

    has_text: bool = False
    has_table: bool = True
    shared: bool = True
    stored: Collection[str] = ()
    asked: str = "auto"
    encoders: Sequence[str] = ()
    characters: bool = True

    @classmethod
    def of(cls, spec: TrainSpec, summary: DatasetSummary, stored: Collection[str]) -> Self:
        kinds = {column.kind for column in summary.columns}
        has_table = bool(kinds & {"number", "boolean", "date", "category"})
        shared, asked = summary.feature_space == "shared", spec.text_encoder
        forms = cls("text" in kinds, has_table, shared, stored, asked)
        if forms.named:
            forms._check_encoder(asked)
            return replace(forms, encoders=[asked])
        return replace(forms, encoders=sorted(stored) if forms.has_text and asked == "auto" else [])

    @property
    def named(self) -> str | None:
        """The encoder that the request asks for by name."""
        return None if self.asked in ("auto", "none") else self.asked

    def for_method(self, method: Method[Any], params: Mapping[str, Any]) -> list[str]:
        """The forms in which a method that the user named gets the text."""
        if (given := params.get("text_features")) is not None:
            return list(map(str, given if isinstance(given, list) else [given]))
        if not method.uses_features:
            return []
        if self.named or not self.has_text:
            return list(self.encoders)
        # Trees and factorisations have no use for dense, signed features.
        suited = self.encoders if method.linear and not method.nonnegative else []
        return [WORDS, *suited] if self.shared or method.per_task or not suited else [*suited]

    def filled_in(self, method: Method[Any], params: dict[str, Any]) -> dict[str, Any]:
        """`params` with the forms listed, so that a model's own say which it has."""
        forms = self.for_method(method, params)
        return params | {"text_features": forms} if forms else params

    def of_baselines(self, tried: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The baselines get every form that was `tried`, or sharing would take a form's credit."""
        forms = [params.get("text_features", WORDS) for params in tried]
        forms = [form for form in dict.fromkeys(forms) if form != NO_TEXT] or [NO_TEXT]
        return {"text_features": forms} if self.has_text else {}

    def embeds_only(self, method: Method[Any], params: Mapping[str, Any]) -> bool:
        """Whether the method gets embeddings alone, which tasks share whatever their columns."""
        forms = self.for_method(method, params)
        return bool(forms) and not set(forms) & set(TEXT_FORMS)

    def check(self, method: Method[Any], params: Mapping[str, Any]) -> None:
        for form in self.for_method(method, params):
            if form == NO_TEXT and self.has_text and not self.has_table:
                raise InputError("`text_features: none` leaves this data set with no feature.")
            if form not in TEXT_FORMS:
                self._check_encoder(form)
                if self.asked not in ("auto", form):
                    raise InputError(
                        f"`text_features` names the encoder {quoted(form)}, which "
                        f"`text_encoder: {self.asked}` rules out. Leave out one of the two.",
                        code="invalid_parameter",
                    )

    def for_auto(self) -> list[str]:
        """The forms that `auto` tries. Trees need the table without its text."""
        if not self.has_text:
            return []
        without_text = [NO_TEXT] * (self.has_table and self.shared)
        return [WORDS, *[CHARACTERS] * self.characters, *self.encoders, *without_text]

    def _check_encoder(self, name: str) -> None:
        if name not in self.stored:
            known = f"Use the {listed(sorted(self.stored), 'encoder')}. " if self.stored else ""
            raise InputError(
                f"No text encoder is named {quoted(name)}. {known}Add one with `{ADD_ENCODER}`.",
                code="unknown_encoder",
            )
        if not self.has_text:
            raise InputError(
                f"The text encoder {quoted(name)} needs a text column, and this data set has none. "
                "Name one in `text_columns` when you upload it.",
                code="no_text",
            )


def text_kind(form: str) -> TextKind:
    return next((kind for kind in get_args(TextKind) if kind == form in TEXT_FORMS), "embeddings")
