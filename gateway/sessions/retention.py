from gateway.sessions.actors import Actors
from gateway.sessions.turn_policy import TurnPolicy
from gateway.settings import Settings
from persistence.store import LogStore
from projections.index import SessionIndex


async def enforce_retention(
    settings: Settings, store: LogStore, index: SessionIndex, actors: Actors, policy: TurnPolicy
) -> None:
    pass
