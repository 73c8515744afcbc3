"""What each kind of write adds to a commit, and what its caller is told. No I/O."""

from typing import TypedDict

from gateway.sessions.commit import Commit
from persistence.schema.events import MESSAGE_EVENT_BY_ROLE, Edit, NewEvent, TurnEnd, TurnStart, UserMessage
from persistence.schema.messages import Message


# These results are plain dicts because a write with an opId stores its result in the log.
class Written(TypedDict):
    seq: int


class Appended(TypedDict):
    seq: int
    messageIds: list[str]


class Prompted(TypedDict):
    seq: int
    turn: int
    messageId: str


def append_events(events: list[NewEvent], commit: Commit) -> Written:
    for event in events:
        commit.add_sent(event)
    return {"seq": commit.seq}


def append_messages(messages: list[Message], commit: Commit) -> Appended:
    turn = 0
    for message in messages:
        if turn and message.is_prompt:
            commit.add(TurnEnd("completed"), turn)
        if not turn or message.is_prompt:
            turn = commit.start_turn(TurnStart())
        commit.add(MESSAGE_EVENT_BY_ROLE[message.role](message), turn)
    if turn:
        commit.add(TurnEnd("completed"), turn)
    return {"seq": commit.seq, "messageIds": [message.id for message in messages]}


def edit(data: Edit, commit: Commit) -> Written:
    commit.edit(data)
    return {"seq": commit.seq}


def prompt(start: TurnStart, message: Message, commit: Commit) -> Prompted:
    turn = commit.start_turn(start)
    commit.add(UserMessage(message), turn)
    return {"seq": commit.seq, "turn": turn, "messageId": message.id}
