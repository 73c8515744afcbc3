"""`sessiongate upload` and `sessiongate download`."""

import asyncio
import hashlib
from pathlib import Path
from typing import BinaryIO

import click

from gateway.cli.connect import connect
from gateway.cli.destination import Write, destination, output_option
from gateway.cli.options import Target, client_options, target_options
from gateway.cli.output import report
from persistence.errors import Damaged
from persistence.schema.attachments import digest_in_link


@click.command("upload")
@click.argument("file", type=click.File("rb"))
@client_options
async def upload_command(target: Target, as_json: bool, file: BinaryIO) -> None:
    """Store a file as an attachment, and print its URL. A FILE of - is standard input.

    Put the URL in an image or file block. An upload that no session uses is removed after a day.
    """
    async with connect(target) as gateway, gateway.transfer("POST", "/blobs", data=file) as response:
        stored = await response.json()
    report(as_json, stored, stored["url"])


@click.command("download")
@click.argument("link", metavar="URL")
@output_option
@target_options
def download_command(link: str, output: Path | None, target: Target) -> None:
    """Write out the attachment at a URL of the form /blobs/SHA256, as `upload` and `show` print it."""
    # Anyone who can write a block chooses its URL, so nothing but a link may be requested with the token.
    if not digest_in_link(link):
        raise click.BadParameter("it must be /blobs/ and then 64 hexadecimal digits", param_hint="URL")
    with destination(output) as write:
        asyncio.run(_download(target, link, write))


async def _download(target: Target, link: str, write: Write) -> None:
    digest = hashlib.sha256()
    async with connect(target) as gateway, gateway.transfer("GET", link) as response:
        async for piece in response.content.iter_any():
            digest.update(piece)
            write(piece)
    if digest.hexdigest() != digest_in_link(link):
        raise Damaged(f"the attachment {link} is damaged: its bytes do not match its SHA-256")
