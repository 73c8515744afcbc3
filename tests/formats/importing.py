from gateway.importer.run import import_source
from gateway.importer.sources import find_sources


async def import_paths(gateway, paths, *, again=False):
    for source in find_sources(paths):
        if outcome := await import_source(gateway, source, again=again):
            yield outcome
