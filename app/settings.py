"""Every setting of the service, read from `JOINTFIT_*` environment variables."""

import os
import re
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from pydantic import Field, SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from jointfit.io.options import Limits
from jointfit_app.storage.db import Database

PREFIX = "JOINTFIT_"
MIB = 2**20
GIB = 2**30
_SCHEMES = {
    "database_url": ("postgresql://", "postgres://", "postgresql+psycopg://", "sqlite:///"),
    "broker_url": ("redis://", "rediss://"),
}


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "jointfit"


class Settings(Limits, BaseSettings):
    # Errors leave the value out, because a mistyped URL still holds its password.
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, hide_input_in_errors=True, allow_inf_nan=False
    )

    data_dir: Path = Field(
        default_factory=_default_data_dir, description="Where the SQLite database is kept."
    )
    database_url: SecretStr | None = Field(None, description="PostgreSQL, instead of SQLite.")
    broker_url: SecretStr | None = Field(
        None, description="Redis. Jobs then go to `jointfit worker` processes."
    )

    database_timeout_seconds: float = Field(
        5, ge=1, description="How long PostgreSQL may be silent before it counts as unavailable."
    )

    root_path: str = Field("", description="The path under which a proxy publishes the service.")
    keep_alive_seconds: int = Field(75, ge=1, description="How long an idle connection stays open.")
    body_timeout_seconds: float = Field(
        60, gt=0, description="How long a request's body, or the reading of a reply, may stall."
    )
    require_key: bool = Field(
        False, description="Ask for an API key from the start, even before one has been made."
    )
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
    max_reply_bytes: int = Field(
        128 * MIB, gt=0, description="The largest reply that an API process builds in memory."
    )
    max_upload_bytes: int = Field(
        8 * GIB, gt=0, description="The largest upload, all its files together."
    )
    max_upload_files: int = Field(10_000, gt=0, description="The most files in one upload.")
    parse_slots: int = Field(
        2, gt=0, description="How many uploads an API process parses at a time."
    )
    parse_memory_bytes: int = Field(
        16 * GIB, ge=MIB, description="The memory that parsing one upload may take."
    )
    parse_seconds: float = Field(1800, gt=0, description="The time that parsing one may take.")

    lease_seconds: float = Field(30, ge=1, description="How long a silent worker keeps a job.")
    max_queued_jobs: int = Field(1000, ge=1, description="Past this, a submission gets 429.")
    job_retention_days: float | None = Field(
        None,
        gt=0,
        le=36500,
        description="Ended jobs are deleted after this long; by default never.",
    )
    batch_retention_days: float = Field(
        7, gt=0, le=36500, description="A batch's answers are deleted this long after it ended."
    )
    max_job_seconds: float = Field(
        6 * 3600, gt=0, description="The most working time of one job, summed over its steps."
    )
    max_job_memory_bytes: int | None = Field(
        None, ge=MIB, description="For one slot; by default 80% of the memory ÷ slots."
    )
    worker_concurrency: int | None = Field(
        None, ge=1, description="A worker's slots; by default one a core, up to four."
    )
    worker_threads: int | None = Field(
        None, ge=1, description="BLAS threads of one slot; by default cores ÷ slots."
    )
    worker_niceness: int = Field(
        5, ge=0, le=19, description="How far fits yield the processor to requests."
    )
    drain_seconds: float = Field(
        5, ge=0, description="How long a stopping worker lets a step run before handing it back."
    )

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = Field(
        "auto", description="`auto` writes text to a terminal and JSON to anything else."
    )

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @field_validator("log_level", "log_format", mode="before")
    @classmethod
    def _any_case(cls, value: str) -> str:
        return value.lower()

    @field_validator("database_url", "broker_url")
    @classmethod
    def _known_scheme(cls, url: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        schemes = _SCHEMES[str(info.field_name)]
        if url and not url.get_secret_value().startswith(schemes):
            raise ValueError(f"must start with {' or '.join(schemes)}")
        return url

    @field_validator("database_url")
    @classmethod
    def _on_disk(cls, url: SecretStr | None) -> SecretStr | None:
        if url and url.get_secret_value() in ("sqlite:///", "sqlite:///:memory:"):
            raise ValueError("must name a file, since several processes share the database")
        return url

    @field_validator("broker_url")
    @classmethod
    def _as_celery_reads_it(cls, url: SecretStr | None) -> SecretStr | None:
        """Celery takes the database's number from the path only, and fails on most options."""
        if url is None:
            return None
        try:
            parts = urlsplit(url.get_secret_value())
            _ = parts.port
        except ValueError:  # Its message may quote the password.
            raise ValueError("has no valid port; percent-encode / ? # in its password") from None
        options = dict(parse_qsl(parts.query))
        number = options.pop("db", parts.path.strip("/") or "0")
        if not number.isdecimal():
            raise ValueError("must end in the number of a Redis database, such as /0")
        for name in options:
            if not (name.startswith("ssl_") and parts.scheme == "rediss"):
                raise ValueError(f"cannot take `{name}`: only `db`, and `ssl_…` with rediss://")
        return SecretStr(parts._replace(path=f"/{number}", query=urlencode(options)).geturl())

    @field_validator("root_path")
    @classmethod
    def _plain_path(cls, path: str) -> str:
        if not re.fullmatch(r"(/[\w.~-]+)*/?", path, re.ASCII):
            raise ValueError("must be a path of letters, digits and - _ . ~, such as /jointfit")
        if re.match(r"/(v1|v2|docs|console|health|metrics)(/|$)", path):
            raise ValueError("cannot start like one of the service's own routes")
        return path.rstrip("/")

    @field_validator("allowed_hosts")
    @classmethod
    def _bare_names(cls, hosts: str) -> str:
        if any(re.search(r"[/*]|^[^:]*:\d+\s*$", host) for host in hosts.split(",")):
            raise ValueError("takes whole host names, without a scheme, port or *")
        return hosts

    @property
    def sqlalchemy_url(self) -> str:
        """The database's address, password included."""
        if self.database_url is None:
            return f"sqlite:///{quote(str(self.data_dir / 'jointfit.db'))}"
        scheme, rest = self.database_url.get_secret_value().split("://", 1)
        return f"{'sqlite' if scheme == 'sqlite' else 'postgresql+psycopg'}://{rest}"

    def database(self) -> Database:
        """A new pool of connections, which the caller closes."""
        return Database(self.sqlalchemy_url, self.database_timeout_seconds)

    def limits(self) -> dict[str, int]:
        """The readers' `Limits`, as a child process takes them."""
        return self.model_dump(include=set(Limits.model_fields))
