from gateway.sessions.actors import Actors
from persistence.store import LogStore
from projections.index import SessionIndex


class Redactions:
    def __init__(self, store: LogStore, index: SessionIndex, actors: Actors) -> None:
        pass

    async def report_unfinished(self) -> None:
        pass
