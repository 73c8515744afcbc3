"""A TCP relay on loopback, which stands for the network between a replica and PostgreSQL."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, database):
        self._database, self.target = database, urlsplit(database).port
        self.silent = False  # While it is, new connections are accepted and get no answer.
        self.upload_pause = 0  # in seconds, after each piece
        self.links = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = self._database.replace(f":{self.target}/", f":{self.port}/")
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for link in self.links:
            link.task.cancel()
        await asyncio.gather(*(link.task for link in self.links))

    def cut(self, links=None):
        """These connections, or all that there are, carry nothing from now on. Neither end is told."""
        for link in self.links if links is None else links:
            link.dead = True

    def go_silent(self):
        self.silent = True
        self.cut()

    async def _serve(self, reader, writer):
        self.links.append(link := _Link(dead=self.silent))
        with suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self.target)
            try:
                await asyncio.gather(
                    self._copy(link, reader, to_server, up=True), self._copy(link, from_server, writer, up=False)
                )
            finally:
                to_server.close()
        writer.close()

    async def _copy(self, link, reader, writer, *, up):
        while (piece := await reader.read(2**16)) or link.dead:
            if link.dead:
                await asyncio.Event().wait()
            writer.write(piece)
            await asyncio.sleep(self.upload_pause if up else 0)
        writer.close()


class _Link:
    def __init__(self, dead):
        self.dead, self.task = dead, asyncio.current_task()
