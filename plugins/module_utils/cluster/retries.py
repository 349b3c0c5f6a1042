"""Which API errors are temporary, and how long to wait before asking again."""

from __future__ import annotations

from collections.abc import Iterator

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 4
# A 500 is as often a lasting fault, such as a webhook that is down, so it gets about 4 seconds and not the timeout.
_RETRIES_IF_DOUBTFUL = 4
# The same goes for this 503. The API server gives it for an add-on API whose pod is gone, as on a sleeping machine.
_ADD_ON_IS_DOWN = b"service unavailable\n"
# This is how server-side apply reports a field that a manifest has wrong.
_LASTING_500 = b"failed to create typed"


class Retries:
    """The retries of one request."""

    def __init__(self, method: str, path: str, body: object, content_type: str) -> None:
        # An eviction's 429 comes from a disruption budget, and the caller that drains has its own pace and deadline.
        self._is_eviction = method == "POST" and path.endswith("/eviction")
        self._is_repeatable = _is_repeatable(method, body, content_type)
        self._pauses, self._doubtful = _growing_pauses(), 0

    def pause_after(self, status: int, content: bytes, retry_after: str) -> float | None:
        """The seconds to wait before the next try, or None if the request should not be tried again."""
        asked = float(retry_after) if retry_after.isdecimal() else 0
        self._doubtful += not asked and (status == 500 or content == _ADD_ON_IS_DOWN)
        if self._is_eviction or self._doubtful > _RETRIES_IF_DOUBTFUL or _LASTING_500 in content:
            return None
        # After a 429 nothing was done. After a 5xx nobody knows.
        if status == 429 or (status in (500, 502, 503, 504) and self._is_repeatable):
            return max(asked, next(self._pauses))
        return None


def _is_repeatable(method: str, body: object, content_type: str) -> bool:
    """Whether a second try is harmless if the first succeeded. A name or a resourceVersion turns it into a conflict."""
    if method == "POST":
        return isinstance(body, dict) and bool(body.get("metadata", {}).get("name"))
    return content_type != "application/json-patch+json"


def _growing_pauses() -> Iterator[float]:
    pause = _FIRST_PAUSE_SECONDS
    while True:
        yield pause
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
