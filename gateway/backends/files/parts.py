"""The pieces of the file back end that its ledgers and readers share."""

from dataclasses import dataclass

from gateway.sessions.services import Services
from persistence.log import LogStore
from projections.catalog import Catalog
from projections.indexer import Indexer


@dataclass(frozen=True)
class Parts:
    services: Services
    store: LogStore
    catalog: Catalog
    indexer: Indexer
