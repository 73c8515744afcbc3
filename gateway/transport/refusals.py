"""How the routes that are not JSON-RPC report an error."""

from aiohttp import web

from gateway.formats.errors import SourceError
from persistence.errors import SessionError

_STATUS = {"invalid_params": 400, "not_found": 404, "conflict": 409, "damaged": 422, "unsupported": 422}
_STATUS |= {"forbidden": 403, "overloaded": 503, "storage": 507}


def refusal(error: SessionError, status: int | None = None) -> web.Response:
    line = error.line if isinstance(error, SourceError) else None
    body = {"kind": error.kind, "message": str(error)[:2000], **({"line": line} if line else {})}
    return web.json_response({"error": body}, status=status or _STATUS.get(error.kind, 500))
