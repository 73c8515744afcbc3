"""Histories that some server or chat template refuses if they are sent as they are stored."""

import base64

_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PNG = f"data:image/png;base64,{_PIXEL}"
PATCH = "*** Begin Patch\n*** Add File: a.txt\n+lighthouse\n*** End Patch"


def said(role, *blocks):
    return {"role": role, "content": [{"type": "text", "text": one} if isinstance(one, str) else one for one in blocks]}


def call(id="c", name="look", arguments="{}"):
    return {"type": "tool-call", "id": id, "name": name, "arguments": arguments}


def result(id="c", *blocks):
    return said("tool", {"type": "tool-result", "callId": id, "content": said("tool", *blocks)["content"]})


def image(url=PNG):
    return {"type": "image", "url": url}


def file(content, media_type, name="notes"):
    url = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    return {"type": "file", "url": url, "mediaType": media_type, "name": name}


def using(*calls):
    results = [result(one["id"], "done") for one in calls]
    return [said("user", "Go."), said("assistant", *calls), *results, said("assistant", "I did.")]


PDF = file(b"%PDF-1.4\n", "application/pdf", "a.pdf")
AWKWARD = {
    "patch": using(call(name="apply_patch", arguments=PATCH)),
    "arguments": using(*(call(f"c{n}", arguments=one) for n, one in enumerate(["", "[1]", '{"a":', '{"a":1e999}']))),
    "names": using(call("a", "mcp.files/read one"), call("b", ""), call("c", "7" * 100), call("d", "読む")),
    "ids": [*using(call("call_1|" + "x" * 150)), *using(call("same"), call("same")), *using(call("same"))],
    "cut-off": [said("user", "Go."), said("assistant", "First,"), said("assistant", call())],
    "stray-results": [result("nobody", "lost"), said("user", "Go."), said("assistant", call()), result()],
    "unanswered": [said("user", "One."), said("user", "Two.")],
    "systems": [said("system", "A."), said("system", "B."), *using(call()), said("system", "C.")],
    "greeting": [said("assistant", "Hello."), said("assistant", "Anyone?")],
    "empty": [said("user", ""), said("assistant", {"type": "reasoning", "text": "Hm."}), said("assistant", " \n")],
    "image": [said("user", "See.", image()), said("assistant", call()), result("c", image())],
    "bad-images": [said("user", image("data:image/gif;base64,AAAA"), image("file:///nowhere/a.png"))],
    "files": [said("user", PDF, file(b"a: 1\r\n", "application/yaml"), file(b"PK\3\4", "application/zip"))],
    "data": [said("user", {"type": "data", "value": {"audio": base64.b64encode(bytes(range(256)) * 400).decode()}})],
}
