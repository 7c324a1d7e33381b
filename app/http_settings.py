"""The settings of the HTTP side. `app.settings.Settings` reads them from the environment."""

from pydantic import Field

from jointfit.reading.options import Limits

MIB = 2**20
GIB = 2**30


class HttpSettings(Limits):
    allow_remote_without_key: bool = Field(
        False, description="Let `serve` bind beyond loopback although no API key has been made."
    )
    allowed_hosts: str = Field(
        "",
        description="Host names, separated by commas, that are answered besides loopback's "
        "while no API key has been made.",
    )
    model_cache_bytes: int = Field(
        GIB, ge=0, description="Memory for loaded models, in each API process."
    )
    outage_grace_seconds: float = Field(
        600,
        ge=0,
        description="With the database down, how long a key or a model's name stays good after "
        "the database last confirmed it.",
    )
    max_json_bytes: int = Field(
        32 * MIB, gt=0, description="The largest request body that is not an upload."
    )
    max_upload_bytes: int = Field(
        8 * GIB, gt=0, description="The largest upload, all its files together."
    )
    max_upload_files: int = Field(10_000, gt=0, description="The most files in one upload.")
    parse_slots: int = Field(
        2, gt=0, description="How many uploads an API process parses at a time."
    )
    parse_memory_bytes: int = Field(
        16 * GIB, gt=0, description="The memory that parsing one upload may take."
    )
    parse_seconds: float = Field(1800, gt=0, description="The time that parsing one may take.")

    def limits(self) -> dict[str, int]:
        """The readers' `Limits`, as a child process takes them."""
        return self.model_dump(include=set(Limits.model_fields))
