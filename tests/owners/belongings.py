"""Owners who have something of every kind."""

import random

from persistence.names import name_of, scope_of_owner
from tests.redaction.traces import data_url, upload, with_file
from tests.support import message
from tests.users.people import sign_in, token

HOSTILE_IDS = ["../../etc/passwd", "CON", "a\0b\n", "ü" * 120, "-rf"]


async def user(host, sub):
    return await sign_in(host, token(sub))


def hash_of_owner(sub):
    return scope_of_owner(sub).removesuffix("@")


async def fill(host, sub, word):
    """Everything that is stored holds the word. Returns the user."""
    one = await user(host, sub)
    said = [message(f"{word}-m", f"{word} prompt"), message("r", f"{word} reply", "assistant")]
    await one.new(f"{word}-plain", *said, title=word, cwd=f"/{word}", meta={word: word})
    await one.call("history.replace", sessionId=f"{word}-plain", messages=said[:1], opId=word)
    await one.call("history.annotate", sessionId=f"{word}-plain", messageId=f"{word}-m", annotations={word: word})
    await one.call("session.fork", sessionId=f"{word}-plain", newSessionId=f"{word}-archived")
    await one.call("session.update", sessionId=f"{word}-archived", archived=True, tags=[word])
    await one.new(f"{word}-blank")
    link = await upload(one, f"{word} upload".encode())
    await one.new(f"{word}-files", with_file("a", link), with_file("b", data_url(word.encode() * 1000)))
    await upload(one, f"{word} unused".encode() + random.Random(1).randbytes(5000))
    for _ in range(2):
        await one.new(f"{word}-deleted", *said)
        await one.call("session.delete", sessionId=f"{word}-deleted")
    for id in HOSTILE_IDS:
        await one.new(id, *said)
    await (await host.gateway.store.find(name_of(f"{word}-plain", scope_of_owner(sub)))).keep_original()
    return one


async def lose_header(host, sub, session_id):
    """Stops the gateway."""
    name = name_of(session_id, scope_of_owner(sub))
    await host.stop()
    if host.database:
        await host.sql("UPDATE sessions SET header = 'rubbish' WHERE name = $1", name)
    else:
        host.path(name).write_bytes(b"rubbish" + host.path(name).read_bytes()[7:])


async def everything(one):
    """What a user can read."""
    ids = [*await one.rows(), *await one.rows(archived=True)]
    trash = (await one.call("trash.list"))["items"]
    return {id: await one.events(id) for id in ids}, [(item["session"], item["deletedAt"]) for item in trash]
