"""What the bystander does. Each function is one timed round, and checks the answers it gets."""

import base64
import random

from benchmarks import corpus
from benchmarks.bystander.users import User
from benchmarks.corpus import Json, check

SESSION = "bystander"
_IMAGE = "data:image/png;base64," + base64.b64encode(random.Random(0).randbytes(10**6)).decode()


def append(user: User, number: int) -> None:
    _append_and_read_back(user, corpus.message(random.Random(number)))


def append_image(user: User, number: int) -> None:
    _append_and_read_back(user, {"id": f"m{number}", "role": "user", "content": [{"type": "image", "url": _IMAGE}]})


def append_and_delete(user: User, number: int) -> None:
    append(user, number)
    user.call("session.create", sessionId=f"s{number}")
    check("the deletion", user.call("session.delete", sessionId=f"s{number}"), {"purged": False})


def append_and_render(user: User, number: int) -> None:
    append(user, number)
    plain = '<pre class="plain">*a*</pre>\n'
    while (html := user.call("markdown.render", texts=["*a*"])["html"]) == [plain]:
        pass  # An unrendered text is asked for again, so that it counts as time.
    check("the HTML", html, ["<p><em>a</em></p>\n"])


def _append_and_read_back(user: User, message: Json) -> None:
    user.call("history.append", sessionId=SESSION, messages=[message])
    check("the message that was read back", user.newest(SESSION), [message])
