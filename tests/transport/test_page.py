import aiohttp
import pytest
from yarl import URL


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("/", "text/html"),
        ("/static/main.js", "text/javascript"),
        ("/static/highlight.css", "text/css"),
        ("/client/index.js", "text/javascript"),
    ],
)
async def test_files_need_no_token_and_revalidate(host, path, kind):
    async with aiohttp.request("GET", host.url + path) as response:
        assert (response.status, response.content_type, response.charset) == (200, kind, "utf-8")
        assert response.headers["Cache-Control"] == "no-cache"
        assert "default-src 'none'; script-src 'self';" in response.headers["Content-Security-Policy"]
    for tag, status in [(response.headers["ETag"], 304), ('"older"', 200)]:
        async with aiohttp.request("GET", host.url + path, headers={"If-None-Match": tag}) as again:
            assert again.status == status


async def test_no_path_leaves_its_folder(host):
    script = "clients/js/src/index.js"
    names = [f"../../{script}", f"%2e%2e/%2e%2e/{script}", f"..%2f..%2f{script}", f"..%5c..%5c{script}"]
    for name in [*names, "../core.py", "/main.js", "shell", "main.js%00", "x" * 5000]:
        async with aiohttp.request("GET", URL(f"{host.url}/static/{name}", encoded=True)) as response:
            assert response.status == 404, name
