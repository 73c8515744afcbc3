"""Every method. Importing a module of handlers is what puts them in the table."""

from gateway.rpc import (  # noqa: F401
    discover,
    history_methods,
    lifecycle_methods,
    owner_methods,
    prompt_methods,
    redaction_methods,
    render_methods,
    session_methods,
    subscription_methods,
    transcript_methods,
    turn_methods,
    upkeep_methods,
    usage_methods,
)
