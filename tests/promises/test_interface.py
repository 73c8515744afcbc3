import click
import pytest

from tests.promises.interface import RECORDS, commands, losses, recorded, today
from tests.promises.schemas import Comparison

PAGE = "method history.page/sent"
LIMIT = f"{PAGE}/properties/limit"
GONE = object()


def changed(path, value):
    entries = target = recorded()
    *parents, last = path.split("/")
    for key in parents:
        target = target[key]
    if value is GONE:
        del target[last]
    else:
        target[last] = value(target[last]) if callable(value) else value
    return losses(recorded(), entries)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_nothing_recorded_is_lost_or_narrowed(record):
    assert losses(recorded(record), today()) == []


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        ("method history.page", GONE, "is gone"),
        ("notification list.changed", GONE, "is gone"),
        ("notification session.closed/received/properties/kind", GONE, "kind: is gone"),
        ("error conflict", 1, "another code"),
        (LIMIT, GONE, "limit: is gone"),
        (f"{PAGE}/required", ["sessionId", "limit"], "now required"),
        (f"{LIMIT}/type", "string", "lost the form"),
        (f"{LIMIT}/maximum", 999, "tighter maximum"),
        (f"{LIMIT}/minimum", 2, "tighter minimum"),
        (f"{LIMIT}/default", 5, "another default"),
        (f"{PAGE}/properties/cursor/anyOf", lambda forms: forms[:1], "lost the form"),
        (f"{PAGE}/properties/sessionId/pattern", "^a", "another pattern"),
        ("type NewMessage/properties/role/enum", ["user"], "lost values"),
        ("type Text/properties/text/maxLength", 9, "tighter maxLength"),
        ("type NewEvent/oneOf", lambda forms: forms[1:], "lost the form"),
        ("type Summary/properties/title", GONE, "title: is gone"),
        ("type Summary/required", [], "no longer certain"),
        ("type Item/properties/seq", lambda old: {"anyOf": [old, {"type": "null"}]}, "new type"),
        ("command sessiongate verify", GONE, "is gone"),
        ("command sessiongate serve/sent/properties/--port", GONE, "--port: is gone"),
    ],
)
def test_each_kind_of_loss_is_caught(path, value, said):
    assert any(said in loss for loss in changed(path, value))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("method brand.new", {}),
        (f"{PAGE}/properties/extra", {"type": "string"}),
        (f"{PAGE}/required", []),
        (f"{LIMIT}/maximum", GONE),
        ("type NewMessage/properties/role/enum", lambda old: [*old, "critic"]),
        ("type Summary/properties/extra", {"type": "string"}),
    ],
)
def test_additions_pass(path, value):
    assert changed(path, value) == []


@pytest.mark.parametrize(("sent", "now", "passes"), [(False, "abc", True), (False, "a", False), (True, "abc", False)])
def test_only_a_result_may_rule_out_more_values(sent, now, passes):
    old, new = ({"type": "string", "not": {"enum": list(values)}} for values in ("ab", now))
    assert (Comparison({}, {}, sent=sent).losses(old, new, "type") == []) == passes


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (click.Option(["-n", "--number"]), click.Option(["--number"])),
        (click.Option(["-n"]), click.Option(["-n"], required=True)),
        (click.Option(["-n"], is_flag=True), click.Option(["-n"])),
        (click.Option(["-n"], multiple=True), click.Option(["-n"])),
        (click.Option(["-n"], envvar="N"), click.Option(["-n"])),
        (click.Option(["-n"], type=int), click.Option(["-n"], type=click.IntRange(1))),
        (click.Option(["-n"], type=click.Choice("ab")), click.Option(["-n"], type=click.Choice("a"))),
        (click.Argument(["ids"], nargs=-1), click.Argument(["ids"], required=False)),
    ],
)
def test_each_narrowing_of_a_command_is_caught(old, new):
    then, now = (dict(commands(click.Command("x", params=[param]), "x")) for param in (old, new))
    assert losses(then, now) and not losses(then, then)
