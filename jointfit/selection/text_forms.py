"""In which forms a job tries its texts (words, character n-grams or embeddings) and images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

from jointfit.api_types import TrainSpec
from jointfit.data.summary import DatasetSummary
from jointfit.errors import InputError
from jointfit.features.encoder import Encoding
from jointfit.methods.auto import TextKind
from jointfit.methods.base import Method
from jointfit.types import CHARACTERS, NO_TEXT, TEXT_FORMS, WORDS
from jointfit.wording import ADD_ENCODER, ADD_IMAGE_ENCODER, listed, quoted


@dataclass(frozen=True)
class TextForms:
    """What a request leaves open about text and images. On other data it changes nothing.

    Attributes:
        has_table: there are features other than those.
        stored: the modality of each encoder at hand, by its name.
        asked: the request's `text_encoder`.
        encoders: those that are tried where the parameters name no form.
        characters: whether `auto` tries character n-grams.
        asked_image: the request's `image_encoder`.
    """

    has_text: bool = False
    has_table: bool = True
    shared: bool = True
    stored: Mapping[str, str] = field(default_factory=dict)
    asked: str = "auto"
    encoders: Sequence[str] = ()
    characters: bool = True
    has_images: bool = False
    asked_image: str = "auto"

    @classmethod
    def of(cls, spec: TrainSpec, summary: DatasetSummary, stored: Mapping[str, str]) -> Self:
        kinds = {column.kind for column in summary.columns}
        has_table = bool(kinds & {"number", "boolean", "date", "category"})
        shared, asked = summary.feature_space == "shared", spec.text_encoder
        forms = cls("text" in kinds, has_table, shared, stored, asked)
        forms = replace(forms, has_images="image" in kinds, asked_image=spec.image_encoder)
        if spec.image_encoder not in ("auto", "none"):
            forms._check_encoder(spec.image_encoder, "image")
        if forms.named:
            forms._check_encoder(asked, "text")
            return replace(forms, encoders=[asked])
        tried = forms.has_text and asked == "auto"
        return replace(forms, encoders=forms.stored_for("text") if tried else [])

    def stored_for(self, modality: str) -> list[str]:
        return sorted(name for name, kind in self.stored.items() if kind == modality)

    def of_images(self, params: Mapping[str, Any]) -> list[str]:
        """The forms in which a method gets the images: names of encoders, or `none`."""
        if (given := params.get("image_features")) is not None:
            return _listed(given)
        if not self.has_images:
            return []
        if self.asked_image != "auto":
            return [self.asked_image]
        if not (names := self.stored_for("image")):
            raise InputError(
                "This data set has images, and there is no image encoder to read them. Add one "
                f"with `{ADD_IMAGE_ENCODER}`, or leave them out with `image_encoder: none`.",
                code="no_image_encoder",
            )
        return names

    @property
    def named(self) -> str | None:
        """The encoder that the request asks for by name."""
        return None if self.asked in ("auto", "none") else self.asked

    def for_method(self, method: Method[Any], params: Mapping[str, Any]) -> list[str]:
        """The forms in which a method that the user named gets the text."""
        if (given := params.get("text_features")) is not None:
            return _listed(given)
        if not method.uses_features:
            return []
        if self.named or not self.has_text:
            return list(self.encoders)
        # Trees and factorisations have no use for dense, signed features.
        suited = self.encoders if method.linear and not method.nonnegative else []
        return [WORDS, *suited] if self.shared or method.per_task or not suited else [*suited]

    def filled_in(self, method: Method[Any], params: dict[str, Any]) -> dict[str, Any]:
        """`params` with the forms listed, so that a model's own say which it has."""
        forms = {"text_features": self.for_method(method, params)}
        forms["image_features"] = self.of_images(params) if method.uses_features else []
        return params | {name: values for name, values in forms.items() if values}

    def of_baselines(self, tried: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The baselines get every form that was `tried`, or sharing would take a form's credit."""
        forms = [params.get("text_features", WORDS) for params in tried]
        forms = [form for form in dict.fromkeys(forms) if form != NO_TEXT] or [NO_TEXT]
        return {"text_features": forms} if self.has_text else {}

    def embeds_only(self, method: Method[Any], params: Mapping[str, Any]) -> bool:
        """Whether the method gets embeddings alone, which tasks share whatever their columns."""
        forms = self.for_method(method, params)
        return bool(forms) and not set(forms) & set(TEXT_FORMS) and not self.has_images

    def check(self, method: Method[Any] | None, params: Mapping[str, Any]) -> None:
        """Without a `method`, it checks what `auto` would need."""
        texts, images = self.for_method(method, params) if method else [], self.of_images(params)
        has_text = self.has_text and NO_TEXT not in texts
        has_images = self.has_images and NO_TEXT not in images
        if not (has_text or has_images or self.has_table) and (self.has_text or self.has_images):
            option = "text_features" if self.has_text else "image_encoder"
            raise InputError(f"`{option}: none` leaves this data set with no feature.")
        for kind, forms, asked in ("text", texts, self.asked), ("image", images, self.asked_image):
            for form in sorted(set(forms).difference(TEXT_FORMS if kind == "text" else [NO_TEXT])):
                self._check_encoder(form, kind)
                if asked not in ("auto", form):
                    raise InputError(
                        f"`{kind}_features` names the encoder {quoted(form)}, which "
                        f"`{kind}_encoder: {asked}` rules out. Leave out one of the two.",
                        code="invalid_parameter",
                    )

    def for_auto(self, usual: Encoding) -> list[tuple[Encoding, dict[str, str]]]:
        """The forms that `auto` tries, with their parameters. Trees need the table by itself."""
        texts = [WORDS, *[CHARACTERS] * self.characters, *self.encoders] * self.has_text
        forms = [(replace(usual, text=text), {"text_features": text}) for text in texts]
        if not forms and usual.embeds:
            forms = [(usual, {})]
        if forms and self.has_table and self.shared:
            names = ["text_features"] * self.has_text + ["image_features"] * self.has_images
            forms.append((Encoding(text=NO_TEXT), dict.fromkeys(names, NO_TEXT)))
        return forms

    def kind(self, encoding: Encoding) -> TextKind | None:
        """What a method is told of the form. Images are as embedded text is."""
        if self.has_text or encoding.text == NO_TEXT:
            return cast(TextKind, encoding.text) if encoding.text in TEXT_FORMS else "embeddings"
        return "embeddings" if encoding.embeds else None

    def _check_encoder(self, name: str, kind: str) -> None:
        if name not in (names := self.stored_for(kind)):
            known = f"Use the {listed(names, 'encoder')}. " if names else ""
            command = ADD_ENCODER if kind == "text" else ADD_IMAGE_ENCODER
            raise InputError(
                f"No {kind} encoder is named {quoted(name)}. {known}Add one with `{command}`.",
                code="unknown_encoder",
            )
        if not (self.has_text if kind == "text" else self.has_images):
            column = "a text column" if kind == "text" else "an image column"
            raise InputError(
                f"The {kind} encoder {quoted(name)} needs {column}, and this data set has none. "
                f"Name one in `{kind}_columns` when you upload it.",
                code=f"no_{kind}",
            )


def _listed(given: Any) -> list[str]:
    return list(map(str, given if isinstance(given, list) else [given]))
