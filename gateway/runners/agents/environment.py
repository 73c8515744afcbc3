"""The environment that an agent gets: the gateway's own, without the gateway's secrets."""

import os
from urllib.parse import unquote, urlsplit

from gateway.settings import Settings

_DATABASE_SECRETS = {"PGPASSWORD", "PGPASSFILE", "PGSSLKEY", "PGSSLPASSWORD"}
_DISTINCTIVE_LENGTH = 12  # A shorter secret could be part of PATH, say, by chance.


def agent_environment(settings: Settings) -> dict[str, str]:
    """A secret is left out under any name, because deployments often copy it from a variable of their own."""
    password = urlsplit(settings.database or "").password
    model_key = settings.model.key if settings.model else os.environ.get("SESSIONGATE_MODEL_KEY")
    given = settings.token, settings.jwt_secret, model_key, settings.database
    secrets = [secret for secret in (*given, password and unquote(password)) if secret]

    def is_secret(name: str, value: str) -> bool:
        if name.startswith("SESSIONGATE_") or (settings.database and name in _DATABASE_SECRETS):
            return True
        return any(one in value if len(one) >= _DISTINCTIVE_LENGTH else one == value for one in secrets)

    return {name: value for name, value in os.environ.items() if not is_secret(name, value)}
