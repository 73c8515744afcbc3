"""What a reader is told where a repair could not save everything."""

from persistence.schema.gaps import Gap


def describe_gap(gap: Gap) -> str:
    if gap.repairable:
        return "The log was cut short here. `sessiongate repair` can bring back what followed."
    sentences = []
    if gap.messages is None:
        sentences.append("An unknown number of messages were lost here.")
    elif gap.messages:
        sentences.append(f"About {gap.messages:,} {'message was' if gap.messages == 1 else 'messages were'} lost here.")
    if gap.unchecked:
        which = "message was" if gap.unchecked == 1 else f"{gap.unchecked:,} messages were"
        sentences.append(f"The next {which} read from damaged bytes, and may hold wrong text.")
    return " ".join(["Repaired after damage.", *sentences])
