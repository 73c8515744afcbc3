"""A request that the model's server turned down."""

from gateway.runners.turn import TurnFailure


class ServerRefusal(TurnFailure):
    def __init__(self, reason: str, status: int | None, body: object) -> None:
        """There is no `status` for an error that came inside a stream. `body` is the error as the server sent it."""
        super().__init__(reason)
        self.status, self.body = status, body
