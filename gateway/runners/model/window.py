"""How much the model can be sent, as the operator has said and as its server has shown. No I/O."""

from weakref import WeakKeyDictionary

from gateway.runners.model.errors import ServerError
from gateway.runners.model.size_errors import window_named
from persistence.store import Log

_USUAL_WINDOW = 128_000  # It is assumed until the operator or the server names another.
SMALLEST_BUDGET = 256
_MOST_FOR_A_REPLY = 32_000


def seems_cut(sent: int, counted: int) -> bool:
    """Ollama refuses nothing: it cuts a request down to its window, and counts what is left.

    Odd text, or images that were left out, can look the same. So this is no ground for sending less.
    """
    return SMALLEST_BUDGET <= counted < sent // 3


class Window:
    """A **budget** is how many estimated tokens of a context may be sent.

    A server's error may quote what it was sent, so what one owner's turns learn is not applied to another's. And the
    estimate errs with the kind of text, so what is learnt about that holds for one session.
    """

    def __init__(self, configured: int | None, system_prompt_tokens: int) -> None:
        self._configured, self._system_prompt_tokens = configured, system_prompt_tokens
        self._reported_sizes: dict[str, int] = {}  # by scope
        self._session_budgets: WeakKeyDictionary[Log, int] = WeakKeyDictionary()

    def known_size(self, log: Log) -> int | None:
        return min(filter(None, [self._configured, self._reported_sizes.get(log.scope)]), default=None)

    def budget(self, log: Log) -> int:
        return min(full := self._full_budget(log), self._session_budgets.get(log, full))

    def after_error(self, log: Log, error: ServerError, sent: int) -> int:
        """The budget to try next, which is less than the tokens that were refused."""
        if not (size := window_named(error)):
            return sent // 2
        before = self._full_budget(log)
        self._reported_sizes[log.scope] = min(size, self._reported_sizes.get(log.scope, size))
        if (budget := self._full_budget(log)) < min(before, sent):
            return budget
        return sent * 2 // 3  # The reported window should have been enough, so our estimate is too low.

    def after_reply(self, log: Log, budget: int, sent: int, counted: int) -> None:
        """Remember a reduced budget. If the server counted more tokens than we estimated, reduce it in that ratio."""
        full, counted = self._full_budget(log), counted - self._system_prompt_tokens
        if counted > sent > budget // 2:
            budget = min(budget, max(full * sent // counted, SMALLEST_BUDGET))
        if budget < full:
            self._session_budgets[log] = budget

    def _full_budget(self, log: Log) -> int:
        size = self.known_size(log) or _USUAL_WINDOW
        return size - min(size // 4, _MOST_FOR_A_REPLY) - self._system_prompt_tokens
