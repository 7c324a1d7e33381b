"""`jointfit encoders`. Adding works on the database itself, as the service never downloads."""

import warnings
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from jointfit.errors import JointfitError
from jointfit.wording import megabytes
from jointfit_cli.connection import connect, server_url
from jointfit_cli.flags import AsJson
from jointfit_cli.terminal import confirm, note, show_list

if TYPE_CHECKING:
    from jointfit.api_types import TextEncoderInfo

app = typer.Typer(
    help="Add, list and delete text and image encoders.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def add(
    source: Annotated[
        str,
        typer.Argument(
            metavar="NAME_OR_FOLDER",
            help="An ONNX text or image encoder: owner/model, or a folder.",
        ),
    ],
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="By default the model's or the folder's."),
    ] = None,
    prefix: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Put before every text; by default the model's prompt."),
    ] = None,
    max_tokens: Annotated[
        int | None,
        typer.Option(metavar="N", help="Cut texts here; by default the model's length, up to 512."),
    ] = None,
    pooling: Annotated[
        Literal["mean", "max", "cls", "lasttoken"] | None,
        typer.Option(help="How tokens make one vector; by default as the model's files say."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Store an encoder from the Hugging Face hub or a folder. Jobs on its kind then try it.

    \b
    For many languages:  sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    For English:         intfloat/e5-small-v2
    For images:          Xenova/dinov2-small
    """
    from jointfit.display.progress_bar import progress_bar
    from jointfit.embedding.fetching import fetch_encoder
    from jointfit_app.encoders import store
    from jointfit_app.storage import tables  # noqa: F401  A blob is spared for known tables only.
    from jointfit_cli.startup import load_settings, prepare_database

    prepare_database(settings := load_settings())
    with warnings.catch_warnings(record=True) as caught:
        encoder = fetch_encoder(
            source, name=name, prefix=prefix, max_tokens=max_tokens, pooling=pooling
        )
    for warning in caught:
        note(f"Warning: {warning.message}")
    info = encoder.info
    with closing(settings.database()) as db, progress_bar(True) as show:
        show(0, "storing")
        is_new = store.add(db, encoder, lambda done: show(done, "storing"))
    state = "is stored" if is_new else "was stored already"
    facts = f"{megabytes(info.size)}, {info.dimension} dimensions"
    if info.modality == "text":
        facts += f", up to {info.max_tokens} tokens, {info.pooling} pooling"
        facts += f", the prefix {info.prefix!r}" * bool(info.prefix)
    confirm(as_json, info, f"The {info.modality} encoder {info.name} {state}: {facts}.")
    if server_url():
        _warn_unless_served(info)


@app.command("list")
def list_encoders(as_json: AsJson = False) -> None:
    """List the stored encoders."""
    with connect() as client:
        encoders = client.encoders()
    header = ["encoder", "source", "size", "dimensions", "tokens", "prefix", "modality"]
    rows = (
        (e.name, e.source, megabytes(e.size), e.dimension, e.max_tokens or "", e.prefix, e.modality)
        for e in encoders
    )
    if_none = "No encoder is stored. See `jointfit encoders add --help`."
    show_list(as_json, encoders, header, rows, if_none)


@app.command("delete")
def delete_encoder(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The encoder's.")],
    as_json: AsJson = False,
) -> None:
    """Delete an encoder that no model uses."""
    with connect() as client:
        client.delete_encoder(name)
    confirm(as_json, {"deleted": name}, f"Deleted the encoder {name}.")


def _warn_unless_served(info: "TextEncoderInfo") -> None:
    """The service at JOINTFIT_URL may have another database than this command's settings name."""
    from jointfit.client import Client

    try:
        with Client(server_url(), timeout=5, retries=0) as client:
            served = [(encoder.name, encoder.sha256) for encoder in client.encoders()]
    except JointfitError:
        return
    if (info.name, info.sha256) not in served:
        note(
            "Warning: The service at JOINTFIT_URL does not have it. Run this command with that "
            "service's JOINTFIT_DATABASE_URL or JOINTFIT_DATA_DIR."
        )
