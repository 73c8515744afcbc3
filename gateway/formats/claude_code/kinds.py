"""The kinds of line in a Claude Code transcript."""

from gateway.formats.claude_code.titles import TITLE_KINDS
from gateway.formats.json_lines import Json

MESSAGE_KINDS = ("user", "assistant")
# The others are the tool's own records: settings, hooks, file backups, and copies of what it sent to the model.
KNOWN_KINDS = frozenset(
    (
        *MESSAGE_KINDS,
        *TITLE_KINDS,
        *"""
        agent-color agent-evicted agent-live agent-name agent-setting api-request api-request-blob api-request-route
        api-request-shape artifact-comment-monitor atis-latch attachment attribution-snapshot bridge-session
        call-started content-replacement cost-state declined-call ended-by-model file-history-delta
        file-history-snapshot fork-context-ref frame-link history-suppression isolation-latch last-prompt memory-mode
        mode observer-ref permission-mode pr-link progress queue-operation relocated repl-mode system tag tools-used
        worktree-state
        """.split(),  # noqa: SIM905
    )
)


def content_of(row: Json) -> object:
    """What a `user` or `assistant` line says, or None if it is not of the expected shape."""
    body = row.get("message")
    return body.get("content") if isinstance(body, dict) else body
