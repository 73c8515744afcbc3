"""What an operator can choose."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Model:
    url: str
    name: str
    system_prompt: str | None = None
    key: str | None = field(default=None, repr=False)
    context_tokens: int | None = None
    tools_as_text: bool = False


@dataclass(frozen=True)
class Agent:
    name: str
    command: tuple[str, ...]
    shared: bool = False  # whether users with a JWT may use it


@dataclass(frozen=True, kw_only=True)
class Settings:
    data: Path
    database: str | None = field(default=None, repr=False)
    host: str = "127.0.0.1"
    port: int = 8765
    token: str | None = field(default=None, repr=False)
    jwt_secret: str | None = field(default=None, repr=False)
    jwks_url: str | None = None
    jwt_issuer: str | None = None
    jwt_audience: str | None = None
    user_connections: int = 256
    user_rate: int = 2000
    allow_origin: tuple[str, ...] = ()
    allow_host: tuple[str, ...] = ()
    cold_blank_probe_max_bytes: int = 1024
    catch_up: bool = True
    upkeep: bool = True  # whether to compact logs, sweep attachments and enforce retention in the background
    keep_days: int | None = None
    trash_days: int | None = None
    turn_timeout: float = 600
    drain_seconds: float = 0
    log_format: str = "text"
    model: Model | None = None
    agents: tuple[Agent, ...] = ()
    max_agents: int = 16
    agent_idle_seconds: float = 300
    agent_history_tokens: int = 30_000
    idle_seconds: float = 60
    max_live: int = 1024
    mailbox_size: int = 4096

    @property
    def has_users(self) -> bool:
        return bool(self.jwt_secret or self.jwks_url)
