"""Markdown for clients that have no renderer of their own."""

from typing import Annotated

from msgspec import Meta

from gateway.access import READ
from gateway.rendering.renderer import RENDERER
from gateway.rpc.table import Call, method
from persistence.schema.shapes import Shape

_SECONDS_PER_CALL = 10


class RenderParams(Shape):
    texts: Annotated[list[str], Meta(max_length=1000)]


class Rendered(Shape):
    html: list[str]


@method("markdown.render", needs=READ, read_only=True)
async def render(call: Call, params: RenderParams) -> Rendered:
    """Each text as HTML that is safe to put in a page. One that is too long or too slow comes as escaped text.

    LaTeX between `$`, `$$`, `\\(` or `\\[` and its match becomes MathML, with the source in an `annotation`. Bare URLs
    become links. A `<think>` or `<thinking>` block that begins a line becomes `<details class="think">`.
    """
    return Rendered(await RENDERER.render(params.texts, call.caller.scope, seconds=_SECONDS_PER_CALL))
