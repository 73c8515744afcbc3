"""A request that the model's server turned down."""

from contextlib import suppress

import msgspec

from gateway.runners.turn import TurnFailure


class ServerRefusal(TurnFailure):
    def __init__(self, reason: str, status: int | None, body: object, retry_after: str | None = None) -> None:
        """An error inside a stream has a `status` only if it names one. `body` is the error as the server sent it."""
        super().__init__(reason)
        self.status, self.body, self.retry_after = status, body, retry_after


def refusal(body: object, status: int | None = None, retry_after: str | None = None) -> ServerRefusal:
    if status is None and isinstance(body, dict) and str(body.get("code")).isdecimal():
        status = code if 400 <= (code := int(body["code"])) < 600 else None
    reason = f"The model's server answered {status or 'with an error'}: {_detail(body) or 'it gave no reason'}"
    return ServerRefusal(reason, status, body, retry_after)


def _detail(body: object) -> str:
    match body:
        case {"message": message, "metadata": dict(more)}:  # OpenRouter's own message may say next to nothing.
            causes = [_detail(more[key]) for key in ("provider_name", "raw", "reasons") if more.get(key)]
            return f"{message} ({': '.join(causes)})" if causes else _detail(message)
        case {"message": inner} | {"error": inner} | {"detail": inner} if inner:
            return _detail(inner)
        case list():
            return "; ".join(map(_detail, body))
        case str() if body.startswith("{"):
            with suppress(ValueError, msgspec.DecodeError):
                return _detail(msgspec.json.decode(body))
    return str(body or "").strip()
