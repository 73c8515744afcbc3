"""The connection to the model's server: which proxy it goes through, and which credentials it carries."""

from urllib.request import getproxies, proxy_bypass

import httpx2
import openai

from gateway.runners.model.hosts import is_openai, is_this_machine
from gateway.runners.turn import TurnFailure
from gateway.settings import Model

_CONNECT_SECONDS = 10
# llama.cpp now and then closes a kept connection just as the next request goes out on it.
_NO_REUSE = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
_PLAIN_HEADERS = frozenset(
    ["accept", "accept-encoding", "authorization", "content-length", "content-type", "cookie", "host", "user-agent"]
)


def make_client(model: Model) -> openai.AsyncOpenAI:
    key = model.key or "none"  # The package insists on a key, even for a server that needs none.
    # With a transport of its own, httpx2 leaves the environment's proxies alone, and so cannot fail on an unused one.
    transport = httpx2.AsyncHTTPTransport(proxy=proxy_for(model.url), limits=_NO_REUSE)
    return openai.AsyncOpenAI(
        base_url=model.url,
        api_key=key,
        default_headers={"Authorization": f"Bearer {key}"},  # OPENAI_CUSTOM_HEADERS could replace it otherwise.
        max_retries=0,  # Followers could not see the package's retries.
        timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
        http_client=openai.DefaultAsyncHttpxClient(transport=transport, event_hooks={"request": [_strip_headers]}),
    )


def proxy_for(address: str) -> httpx2.Proxy | None:
    url, proxies = httpx2.URL(address), getproxies()
    kind = url.scheme if url.scheme in proxies else "all"
    if kind not in proxies or is_this_machine(url.host) or proxy_bypass(url.host) or proxy_bypass(url.netloc.decode()):
        return None
    proxy = proxies[kind] if "://" in proxies[kind] else f"http://{proxies[kind]}"
    try:
        return httpx2.Proxy(proxy.replace("socks://", "socks5://", 1))  # Desktops write it without the version.
    except (ValueError, httpx2.InvalidURL):  # Their messages may quote the proxy's password.
        raise TurnFailure(f"{kind.upper()}_PROXY is not the URL of an HTTP, HTTPS or SOCKS5 proxy") from None


async def _strip_headers(request: httpx2.Request) -> None:
    """The package makes headers of OPENAI_ORG_ID, OPENAI_PROJECT_ID and more, wherever the request is going."""
    if not is_openai(str(request.url)):
        for name in set(request.headers) - _PLAIN_HEADERS:
            del request.headers[name]
