"""Taking every owner's waiting prompts, as one of several workers."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from uuid import uuid4

from ._errors import TEMPORARY_ERRORS, Damaged, NotFound, OutcomeUnknown, StorageError, Unsupported
from ._link import Backoff
from ._methods import Methods
from .types import WaitingPrompt

_WAIT_MS = 20_000  # This is less than proxies allow a request to be silent.
_PAUSE_SECONDS = 0.05


async def take_prompts(client: Methods, retry_for: float) -> AsyncGenerator[WaitingPrompt, None]:
    """A prompt is claimed only when the worker asks for the next, so a busy worker leaves the rest to others."""
    while True:
        for prompt in (await client.prompt_list(wait_ms=_WAIT_MS))["items"]:
            if await _claim(client, prompt, retry_for):
                yield prompt
                break
        else:
            await asyncio.sleep(_PAUSE_SECONDS)  # Prompts that nobody can claim must not keep this loop spinning.


async def _claim(client: Methods, prompt: WaitingPrompt, retry_for: float) -> bool:
    """The claim keeps its id through retries, so that one whose answer was lost is found to be ours."""
    claim = partial(client.prompt_claim, prompt["sessionId"], owner=prompt["owner"], claim_id=uuid4().hex)
    backoff = Backoff(retry_for)
    with suppress(NotFound, Damaged, Unsupported, *TEMPORARY_ERRORS):  # One bad session must not end the worker.
        while True:
            try:
                return (await claim(log_id=prompt["logId"], turn=prompt["turn"]))["claimed"]
            except (OutcomeUnknown, StorageError):
                if not await backoff.wait():
                    raise
    return False
