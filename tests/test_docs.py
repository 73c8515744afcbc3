"""The docs keep up with the product."""

import re
from pathlib import Path

import click
import pytest

import gateway.rpc.methods  # noqa: F401 (importing it fills the table of methods)
from gateway.cli.main import main
from gateway.rpc.discover import document

ROOT = Path(__file__).parents[1]
DOCS = "\n".join(page.read_text("utf-8") for page in (ROOT / "docs").rglob("*.md"))
CONTEXT = click.Context(main)


def undocumented_flags(command):
    options = [param for param in command.params if isinstance(param, click.Option)]
    flags = [flag for option in options for flag in option.opts + option.secondary_opts]
    return [flag for flag in flags if not re.search(rf"(?<![\w-]){flag}(?![\w-])", DOCS)]


def test_every_method_and_notification_has_a_description():
    entries = document()["methods"] + document()["x-notifications"]
    assert [entry["name"] for entry in entries if not entry["description"]] == []


@pytest.mark.parametrize("name", main.list_commands(CONTEXT))
def test_a_command_and_its_flags_are_documented(name):
    assert re.search(rf"(`|sessiongate ){name}[ `\n]", DOCS)
    assert undocumented_flags(main.get_command(CONTEXT, name)) == []


def test_the_programs_own_flags_are_documented():
    assert undocumented_flags(main) == []
