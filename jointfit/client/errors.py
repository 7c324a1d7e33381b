"""What a call to the service can raise."""

from jointfit.client.replies import Job
from jointfit.errors import JointfitError


class ServiceError(JointfitError):
    """The service refused a request.

    Attributes:
        status: the HTTP status.
        code: the service's stable name for the cause.
        detail: the cause in words; also the error's message.
        request_id: finds the request in the service's log.
    """

    def __init__(
        self, detail: str, status: int, code: str = "http_error", request_id: str | None = None
    ) -> None:
        super().__init__(detail, code=code)
        self.detail = detail
        self.status = status
        self.request_id = request_id

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.detail, self.status, self.code, self.request_id)


class UnreachableError(JointfitError, ConnectionError):
    """The service gave no answer, however often it was asked."""

    code = "unreachable"


class JobError(JointfitError):
    """A job ended without a model. `job.status` says whether it failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        ending = f"failed: {job.error}" if job.status == "failed" else "was cancelled."
        super().__init__(f"Job {job.id} {ending}", code=f"job_{job.status}")
        self.job = job

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.job,)
