"""What a session's history and context should be, given its log and its transcript. It writes nothing."""

from itertools import pairwise

from gateway.formats.json_lines import Json
from gateway.importer.comparison import Comparison
from gateway.importer.conversation import Conversation, Ids, with_extras_in_place
from gateway.importer.progress import Progress
from gateway.importer.redacted import is_marked
from gateway.importer.stored import Stored, differ, is_prompt
from persistence.schema.attachments import as_link, urls_in
from persistence.schema.messages import Message
from persistence.schema.shapes import parse


class Plan:
    def __init__(self, stored: Stored, source: Conversation, comparison: Comparison, progress: Progress) -> None:
        self._stored, self._source, self._comparison, self._stand_ins = stored, source, comparison, progress.stand_ins
        self._own = {id for id in stored.order if id not in stored.gaps and self._is_users(id)}
        placed = self._placed()
        self.history: Ids = {id: None for id in placed if self._belongs(id)}
        filled = self._filled_gaps(placed)
        self.gaps = {key: gap for key, gap in stored.gaps.items() if key not in filled}
        self.order = [id for id in placed if id in self.history or id in self.gaps]
        self.context = self._context()

        self.changed: Ids = {id: None for id in self.history if id not in stored.history or self._is_outdated(id)}
        self.dropped = [id for id in stored.history if id not in self.history]
        self.outgrown = (stored.stand_ins | stored.made_up) - source.order.keys()  # stand-ins that are now needless
        self.rewound = [id for id in source.order if id not in source.history and id not in stored.order]
        self.late_prompt = self._late_prompt()
        # A change to who said what can change the title, which follows only a replacement of the whole history.
        may_change_title = comparison.readers_changed and bool(self.changed or self.dropped)
        self.is_in_place = not (filled or may_change_title or self.late_prompt) and self._keeps_order()

    def message(self, id: str) -> Json:
        from_source = id not in self._stored.order or (id in self.changed and self._is_outdated(id))
        return (self._source if from_source else self._stored).message(id)

    def context_message(self, id: str) -> Json:
        stored = self._stored
        ours, theirs = stored.context_message(id), self._source.context_message(id)
        if id in stored.edited or stored.has_own_context:
            return ours or self.message(id)
        if ours and theirs and _may_be_redacted(ours, theirs):
            return ours
        return theirs or self.message(id)

    def _placed(self) -> list[str]:
        """The transcript's messages in its order, with the user's own and the gaps where the session has them."""
        stored = self._stored
        theirs = (id for id in self._source.order if id not in self._own)
        landmarks = (id for id in stored.order if id not in stored.inserted or id in self._own)
        return with_extras_in_place(theirs, landmarks, self._own | stored.gaps.keys())

    def _belongs(self, id: str) -> bool:
        return (id in self._source.history or id in self._own) and id not in self._stored.removed

    def _late_prompt(self) -> str | None:
        """The last prompt, if the session has not had it as one. The list is sorted by prompts that came in a turn."""
        stored, source = self._stored, self._source
        last = next((id for id in reversed(source.history) if is_prompt(source.message(id))), None)
        return last if last in self.changed and not (last in stored.order and is_prompt(stored.message(last))) else None

    def _is_users(self, id: str) -> bool:
        """Whether a message stays in the history whatever the transcript says."""
        stored = self._stored
        if id in stored.own:
            return True
        if id in self._comparison.ids or id in stored.made_up:
            return False
        if id in stored.stand_ins:
            is_redacted = id in stored.redacted.marked and id not in self._comparison.grown_stand_ins
            return stored.holds(id) and (id in stored.edited or is_redacted)
        if id in stored.imported:
            return stored.holds(id) and (id in stored.edited or self._comparison.keeps_missing_messages)
        return id in stored.history or id not in stored.removed

    def _is_outdated(self, id: str) -> bool:
        """Whether the transcript has a better version of a message that the session has had."""
        stored = self._stored
        if id in stored.edited or id not in self._source.order:
            return False
        comparison = self._comparison
        # A flawed file may only have lost something since, such as a side file that its tool has deleted.
        may_be_better = comparison.readers_changed or (comparison.expects_changes and not comparison.is_flawed)
        if not (may_be_better or id in self._stand_ins):
            return False
        ours, theirs = stored.message(id), self._source.message(id)
        if id in self._comparison.grown_stand_ins:
            event = {"type": "message/upsert", "data": {"message": theirs}}
            return differ(ours, stored.redacted.remove_from(event)["data"]["message"])
        return differ(ours, theirs) and not _may_be_redacted(ours, theirs)

    def _filled_gaps(self, placed: list[str]) -> set[str]:
        """A gap stays if the transcript has nothing for it, because what was lost there was written here."""
        stored, filled = self._stored, set()
        has_more = not self._comparison.ids <= self._source.order.keys()
        for (before, key), after in zip(pairwise([None, *placed]), [*placed[1:], None], strict=False):
            if key in stored.gaps:
                gains = (before and (before in filled or before not in stored.order)) or (after is None and has_more)
                is_checked = stored.gaps[key].messages == 0 and after in self._source.order
                if gains or is_checked:
                    filled.add(key)
        return filled

    def _context(self) -> list[str] | None:
        stored, source = self._stored, self._source
        if stored.has_own_context:
            base, others = stored.context, self.history.keys() - stored.history.keys()
        else:
            base, others = source.context, self._own if stored.context is None else self._own & stored.context.keys()
        if base is None:
            return None
        # Whatever came before the context's last compaction was summed up in it.
        since: list[str] = []
        for id in reversed(self.history):
            if id not in base and id not in others:
                break
            since.append(id)
        is_wanted = self.history.keys() | (base.keys() - stored.order.keys() - source.order.keys() - stored.removed)
        return with_extras_in_place((id for id in base if id in is_wanted), reversed(since), others)

    def _keeps_order(self) -> bool:
        """Whether removing, editing and appending messages is enough."""
        stored = self._stored
        dropped, added = set(self.dropped), [id for id in self.changed if id not in stored.history]
        if [*(id for id in stored.history if id not in dropped), *added] != list(self.history):
            return False
        if stored.context is None or self.context is None:
            return stored.context is None and self.context is None
        return [*(id for id in stored.context if id not in dropped), *added] == self.context


def _may_be_redacted(ours: Json, theirs: Json) -> bool:
    """A redacted attachment has no mark, and shows only by its other digest."""
    return is_marked(ours) or not _attachments(ours) <= _attachments(theirs)


def _attachments(message: Json) -> set[str]:
    return set(map(as_link, urls_in(parse(message, Message).content)))
