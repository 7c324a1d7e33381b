"""Wake-up calls to Celery workers. Any of them may be lost or repeated."""

import logging
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from celery import Celery
from kombu.exceptions import KombuError
from redis import AuthenticationError, RedisError, ResponseError

log = logging.getLogger(__name__)

TASK = "jointfit.run_job"
QUEUE = "jointfit"
#: After a failure, requests do not wait for the broker again for this long.
_REST_SECONDS = 1.0


def celery_app(url: str, **transport_options: Any) -> Celery:
    app = Celery("jointfit", set_as_current=False, fixups=[])
    app.conf.update(
        # Not `broker_url`, which another program's CELERY_BROKER_URL would override.
        broker_read_url=url,
        broker_write_url=url,
        broker_transport_options=transport_options,
        # Kombu would not check the server's certificate.
        broker_use_ssl=url.startswith("rediss") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
        accept_content=["json"],
        task_serializer="json",
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
    )
    return app


class Broker:
    """Publishes job ids. A broker that is down or frozen costs a second, and raises nothing."""

    def __init__(self, url: str) -> None:
        self._app = celery_app(url, socket_timeout=1, socket_connect_timeout=1, max_retries=0)
        self._resting_until, self._available = 0.0, True

    def publish(self, job_id: str, times: int = 1) -> bool:
        """Ask for `times` slots to work on the job, and return whether the broker listened."""
        if time.monotonic() >= self._resting_until:
            with self._connection() as connection:
                for _ in range(times):
                    self._app.send_task(TASK, [job_id], connection=connection, ignore_result=True)
                return True
        return False

    def is_empty(self) -> bool | None:
        """Whether no message is waiting, or None if the broker does not answer."""
        with self._connection() as connection:
            return connection.default_channel.client.llen(QUEUE) == 0
        return None

    def refusal(self) -> str | None:
        """Why the URL can never work, such as a wrong password. None if it works, or may later."""
        try:
            with self._app.connection_for_write() as connection:
                connection.connect()
        except (KombuError, RedisError, OSError) as error:
            reason = error.__cause__ or error
            return str(reason) if isinstance(reason, AuthenticationError | ResponseError) else None
        except (TypeError, ValueError) as error:  # An `ssl_` option that the client does not know.
            return str(error)
        return None

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        # A new one each time: a pooled connection fails once after every restart of Redis.
        connection = self._app.connection_for_write()
        try:
            yield connection
        except (KombuError, RedisError, OSError) as error:
            self._resting_until = time.monotonic() + _REST_SECONDS
            if self._available:
                log.warning("The broker is unavailable, so jobs will wait: %s", error)
            self._available = False
        else:
            self._available = True
        finally:
            with suppress(KombuError, RedisError, OSError):
                connection.release()
