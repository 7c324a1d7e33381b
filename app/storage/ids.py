"""Identifiers of stored things."""

import secrets
import time


def new_id() -> str:
    """32 hex digits that sort by time of creation, so that a list can be paged by id."""
    return f"{time.time_ns():016x}{secrets.token_hex(8)}"
