"""Rewrites a generation 0 log in a later generation, as the harness's format documents say that it does."""

import copy

from tests.formats.dsh_log import Log, text

_PACKED = ("text-chunks", "reasoning-chunks", "tool-call-chunks")


def migrated(log, version):
    header, *rows = copy.deepcopy(log.rows)
    if version >= 2:
        rows = list(_embed_streams(rows))
    if version >= 3:
        rows = list(_promote_prompts(rows))
    result = Log()
    result.rows = [{**header, "version": version}, *rows]
    if version >= 2:
        _renumber(rows, *(("startSeq", "endSeq") if version >= 3 else ("start", "end")))
    if version >= 4:
        for message in (row["data"]["message"] for row in rows if row["type"] == "tool/result"):
            (block,) = message["content"]
            message.update(role="tool", **{key: block[key] for key in ("toolCallId", "content", "isError")})
    return result


def _embed_streams(rows):
    stream = []
    for row in [*rows, {"type": None}]:
        if row["type"] == "assistant/chunk":
            stream.append({"type": "chunk", "time": row["time"], "chunk": row["data"]["chunk"]})
        elif row["type"] in _PACKED:
            stream.append({"type": row["type"], "time0": row["time0"], **row["data"]})
        else:
            if row["type"] == "assistant/message":
                row["data"]["stream"], stream = stream, []
            elif stream and row["type"] in ("llm/retry", "step/end", "turn/end", None):
                yield {"type": "assistant/attempt", "time": 0, "data": {"stream": stream}}
                stream = []
            if row["type"]:
                yield row


def _promote_prompts(rows):
    head = None
    for row in rows:
        if row["type"] == "request/header" and (prompt := row["data"]["header"].pop("system", None)):
            operation, head = {"op": "replace", "start": head, "end": head}, f"v2-to-v3-system-{row['seq']}"
            yield _system(head, [text(prompt)], operation)
        yield row
        if row["type"] == "step/start" and head is None:
            head = "v2-to-v3-system-0"
            yield _system(head, [], "append")


def _system(name, content, operation):
    message = {"id": name, "role": "system", "content": content}
    return {"type": "system/message", "seq": name, "time": 0, "data": {"message": message}, "surfaceOp": operation}


def _renumber(rows, start, end):
    seqs = {}
    for seq, row in enumerate(rows):
        seqs[row.get("seq")] = row["seq"] = seq
        if isinstance(old := row.get("surfaceOp"), dict):
            row["surfaceOp"] = {"op": "replace", start: seqs[old["start"]], end: seqs[old["end"]]}
