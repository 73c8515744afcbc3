"""A request that the model's server turned down."""

from contextlib import suppress

import msgspec

from gateway.runners.turn import TurnFailure


class ServerError(TurnFailure):
    def __init__(self, body: object, status: int | None = None, retry_after: str | None = None) -> None:
        """`body` is the error as the server sent it. An error inside a stream has a status only if it names one."""
        if status is None and isinstance(body, dict) and str(body.get("code")).isdecimal():
            status = code if 400 <= (code := int(body["code"])) < 600 else None
        detail = _detail(body) or "it gave no reason"
        super().__init__(f"The model's server answered {status or 'with an error'}: {detail}")
        self.status, self.body, self.retry_after = status, body, retry_after


class UnexpectedToolCall(TurnFailure):
    """The model has imitated the tool calls in the history."""

    def __init__(self) -> None:
        super().__init__("The model called a tool instead of answering, although it has none")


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
