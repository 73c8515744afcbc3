"""Writes small DeepSeek Harness logs."""

import json

CREATED = 1_700_000_000_000


def text(value):
    return {"type": "text", "text": value}


def call(call_id):
    return {"type": "tool-call", "id": call_id, "name": "read", "arguments": '{"path": "a"}'}


class Log:
    def __init__(self, session_id="s", **header):
        self.rows = [{"type": "session", "version": 0, "id": session_id, "createdAt": CREATED, "cwd": "/p", **header}]
        self.seqs = {}

    def add(self, kind, data, **envelope):
        seq = len(self.rows) - 1
        self.rows.append({"type": kind, "seq": seq, "time": CREATED + 1000 * seq, "data": data, **envelope})
        return self

    def start(self):
        return self.add("turn/start", {"turn": 1})

    def end(self, kind="completed", **reason):
        return self.add("turn/end", {"turn": 1, "reason": {"kind": kind, **reason}})

    def user(self, message_id, value="hello", kind="user"):
        message = {"id": message_id, "role": "user", "content": [text(value)], "source": {"kind": kind}}
        return self._message("user/message", message_id, message)

    def reply(self, message_id, *blocks):
        message = {"id": message_id, "role": "assistant", "content": list(blocks), "source": {"kind": "model"}}
        return self._message("assistant/message", message_id, {"step": 1, "message": message})

    def result(self, message_id, call_id, value="done", **data):
        block = {"type": "tool-result", "toolCallId": call_id, "content": [text(value)], "isError": "error" in data}
        message = {"id": message_id, "role": "user", "content": [block], "source": {"kind": "tool"}}
        return self._message("tool/result", message_id, {"message": message, **data})

    def replacing(self, first, last):
        """Makes the last message a compaction of the messages from `first` to `last`."""
        self.rows[-1]["surfaceOp"] = {"op": "replace", "start": self.seqs[first], "end": self.seqs[last]}
        return self

    def chunk(self, kind, **chunk):
        return self.add("assistant/chunk", {"step": 1, "chunk": {"type": kind, **chunk}})

    def packed(self, *texts, kind="text", index=0):
        row = self.add(f"{kind}-chunks", {"step": 1, "index": index, "texts": texts}).rows[-1]
        row["seq0"], row["time0"] = row.pop("seq"), row.pop("time")
        return self

    def title(self, title):
        return self.add("session/title", {"title": title})

    def turn(self, name, reply="hi"):
        return self.start().user(f"q{name}").reply(f"a{name}", text(reply)).end()

    def lines(self):
        return [json.dumps(row).encode() + b"\n" for row in self.rows]

    def write(self, path, rows=None):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(self.lines()[:rows]))
        return path

    def _message(self, kind, message_id, data):
        self.seqs.setdefault(message_id, len(self.rows) - 1)
        return self.add(kind, data, surfaceOp="append")
