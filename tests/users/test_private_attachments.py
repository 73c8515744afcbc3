import pytest

from tests.attachments import data_url, link, picture, showing
from tests.support import TOKEN
from tests.users.people import SECRET, sign_in, token

CONTENT = picture(1)
URL = link(CONTENT)


async def ask(user, method, path=URL, **options):
    async with user.remote.http.request(method, user.url + path, **options) as response:
        headers = {name: value for name, value in response.headers.items() if name != "Date"}
        return response.status, headers, await response.read()


async def all_that_is_seen(user):
    etag = {"If-None-Match": "*"}
    answers = [await ask(user, "GET"), await ask(user, "HEAD"), await ask(user, "GET", headers=etag)]
    return answers, (await user.call("gateway.stats"))["attachmentBytes"]


@pytest.mark.contract
async def test_nothing_tells_that_another_owner_has_an_attachment(cold):
    await cold.start(jwt_secret=SECRET)
    ann, *others = [await sign_in(cold, bearer) for bearer in (token("ann"), token("bob"), TOKEN)]
    absent = await all_that_is_seen(ann)
    first = await ask(ann, "POST", "/blobs", data=CONTENT)
    await ann.new("s", showing(data_url(CONTENT)))
    for other in others:
        await other.new("s", showing(URL))
        assert await all_that_is_seen(other) == absent
        assert (await other.call("session.verify", sessionId="s"))["badAttachments"][0]["kind"] == "missing"
        assert await ask(other, "POST", "/blobs", data=CONTENT) == first
        await other.call("history.append", sessionId="s", messages=[showing(URL, id="used")])
        await other.call("session.delete", sessionId="s", purge=True)
        assert await all_that_is_seen(other) == absent
    assert (await ask(ann, "GET"))[::2] == (200, CONTENT)
