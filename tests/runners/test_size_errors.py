"""Reading the window from a server's refusal."""

import pytest

from gateway.runners.model.errors import ServerError
from gateway.runners.model.size_errors import is_too_large, window_named


@pytest.mark.parametrize(
    ("status", "body", "window"),
    [
        (400, {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 2048}, 2048),
        (400, "request (9000 tokens) exceeds the available context size (2048 tokens), try increasing it", 2048),
        (400, {"message": "This model's maximum context length is 131072 tokens. You requested 141980"}, 131072),
        (400, {"message": "Provider returned error", "metadata": {"raw": "maximum context length is 8,192"}}, 8192),
        (400, "The prompt (length 5000) is longer than the maximum model length of 4096.", 4096),
        (400, {"message": "Input tokens exceed the configured limit of 272000 tokens."}, 272000),
        (400, {"message": "prompt is too long: 213462 tokens > 200000 maximum"}, 200000),
        (400, [{"error": {"message": "(1196265) exceeds the maximum number of tokens allowed (1048575)."}}], 1048575),
        (400, {"message": "40000 tokens, too large for model with 32768 maximum context length"}, 32768),
        (413, {"message": "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 7"}, 6000),
        (400, "first 9000 tokens. However, the model is loaded with context length of only 4096 tokens", 4096),
        (400, {"message": "Please reduce the length of the messages or completion."}, None),
        (400, {"message": "No.", "code": "context_length_exceeded"}, None),
        (None, {"message": "Your input exceeds the context window of this model."}, None),
        (413, "<h1>Request Entity Too Large</h1>", None),
    ],
)
def test_a_request_that_is_too_long_is_known_by_the_servers_words(status, body, window):
    refusal = ServerError(body, status)
    assert is_too_large(refusal) and window_named(refusal) == window


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (429, {"message": "Rate limit reached on tokens per minute (TPM): Limit 6000, Used 5900, Requested 300"}),
        (400, {"message": "max_tokens: 9000 > 8192, which is the maximum allowed number of output tokens"}),
        (504, {"message": "context deadline exceeded"}),
        (500, None),
    ],
)
def test_other_refusals_are_not_taken_for_that(status, body):
    assert not is_too_large(ServerError(body, status))
