// Generated from the methods in gateway/rpc by `make generate`. Do not edit.

/** The methods that only read, and so may always be sent again. */
export const READ_ONLY = new Set([
  "gateway.stats",
  "gateway.status",
  "gateway.usage",
  "history.branches",
  "history.context",
  "history.page",
  "history.prompts",
  "history.versions",
  "history.window",
  "markdown.render",
  "owner.list",
  "prompt.list",
  "rpc.discover",
  "session.events",
  "session.ids",
  "session.list",
  "session.open",
  "session.orphans",
  "session.peek",
  "session.search",
  "session.verify",
  "transcript.scan",
  "trash.events",
  "trash.list",
  "workspace.list",
]);

/** The methods that take an `opId`, by which the gateway recognises a retry. */
export const TAKE_OP_ID = new Set([
  "history.annotate",
  "history.append",
  "history.replace",
  "history.restore",
  "history.retract",
  "history.upsert",
  "session.append",
  "session.approve",
  "session.prompt",
  "session.retry",
]);
