"""Where an imported session came from, and how far its import has got."""

from persistence.schema.events import LegacyImport
from persistence.schema.shapes import Object
from projections.registry import Unit

# The runner of a turn that shows another tool still at work. Such a turn gives way to anyone who carries on here.
IMPORT_RUNNER = "import"
# The reason that an import gives when it updates or withdraws a message of an unfinished turn. It is in stored logs.
GROWN = "the source has grown"
MERGED = "import"  # The reason for the edits of a merge, which is stored too.
PROGRESS_EVENT = "x-import"  # Each commit of an import ends with one.

IMPORT_SOURCE: Unit[Object | None] = Unit(
    "importSource", 1, None, lambda _, event: event.data.source, types={LegacyImport.TYPE}
)
IMPORT_PROGRESS: Unit[Object | None] = Unit(
    "importProgress", 1, None, lambda _, event: event.data, types={PROGRESS_EVENT}
)
