import json
import logging

import pytest

from jointfit_app.logs import Formatter, log_context, redact


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgresql://me:hunter2@db:5432/x", "postgresql://me:***@db:5432/x"),
        ("to redis://:hun@t/er2@cache/0 failed", "to redis://:***@cache/0 failed"),
        ("host=db password=hunter2 user=me", "host=db password=*** user=me"),
        ("Authorization: Bearer hunter2", "Authorization: Bearer ***"),
        ("GET /v1/models/jf_hunter2", "GET /v1/models/jf_***"),
        ("http://127.0.0.1:8000/v1/models/a@2", "http://127.0.0.1:8000/v1/models/a@2"),
    ],
)
def test_secrets_are_masked(text, masked):
    assert redact(text) == masked


def test_a_record_is_one_json_line_with_its_context_and_no_secret():
    error = ValueError("redis://:hunter2@cache")
    fields = {"msg": "two\nlines", "levelname": "ERROR", "exc_info": (ValueError, error, None)}
    record = logging.makeLogRecord({**fields, "step": 3})
    formatter = Formatter(as_json=True)
    with log_context(request_id="r"), log_context(job_id="j"):
        line = formatter.format(record)
    assert "\n" not in line
    assert "hunter2" not in line
    expected = {"message": "two\nlines", "request_id": "r", "job_id": "j", "step": 3}
    assert json.loads(line).items() >= expected.items()
    assert "job_id" not in json.loads(formatter.format(record))
