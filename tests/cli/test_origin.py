"""`resume`, and what `list` and `show` say of tools, subagents and running calls."""

import asyncio
import shutil
import subprocess

import click.testing
import pytest

from gateway.cli.main import main
from gateway.cli.shells import Unquotable, command_line
from tests.support import T0, event, message

HOSTILE = [
    "it's $(touch owned) `touch owned`; \"",
    "\\'; touch owned; #\\",
    "-x *!! ~ \u2019; touch owned; \u2019",
    "007",
    "a\\b\\\\c\\!",
]


@pytest.fixture
def command(host):
    """Runs a command in this process, which is quicker than starting one."""

    async def command(*args, status=0):
        done = await asyncio.to_thread(click.testing.CliRunner().invoke, main, [*args, "--data", str(host.data)])
        assert done.exit_code == status, done.output
        return done.stderr if status else done.stdout

    return command


async def imported(host, session_id, tool="claude-code", own_id=None, parent=None, relation=None, **fields):
    source = {"tool": tool, "sessionId": own_id or session_id, "createdAt": T0}
    await host.call(
        "session.import", sessionId=session_id, source=source, messages=[message("a")], createdAt=T0, **fields
    )
    declared = event("x-origin", sessionId=session_id, tool=tool, relation=relation, parentSessionId=parent)
    await host.call("session.append", sessionId=session_id, events=[declared])


async def test_resume_uses_the_tools_own_id_and_keeps_a_dash_from_being_an_option(host, command):
    await imported(host, "s", own_id="abc-1", cwd="/my plots")
    await imported(host, "theirs", "codex", "--yolo", parent="s", relation="fork")
    await imported(host, "dash", own_id="-p", cwd="-x")
    assert await command("resume", "s", "--shell", "posix") == "cd '/my plots' && claude --resume abc-1\n"
    assert await command("resume", "theirs", "--shell", "posix") == "codex resume -- --yolo\n"
    assert await command("resume", "dash", "--shell", "posix") == "cd './-x' && claude --resume=-p\n"
    assert await command("resume", "s", "--shell", "cmd") == 'pushd "/my plots" && claude --resume abc-1\n'
    await host.call("session.append", sessionId="theirs", events=[event("x-import", ownId="mended")])
    assert await command("resume", "theirs", "--shell", "posix") == "codex resume mended\n"


async def test_resume_says_why_not(host, command):
    await host.new("ours", message("a"))
    await imported(host, "s")
    await imported(host, "helper", parent="s", relation="subagent")
    await imported(host, "chat", "chatgpt")
    await imported(host, "odd", cwd="/a\x1b[2J")
    await host.call("session.fork", sessionId="s", newSessionId="copy")
    reasons = {
        "ours": "was not imported",
        "helper": "is a subagent, which cannot be resumed by itself; resume its parent, 's'",
        "chat": "'chatgpt', which has no command",
        "copy": "is a fork that was made here",
        "odd": r"'/a\x1b[2J' has a character",
        "missing": "no session",
    }
    for session_id, reason in reasons.items():
        assert reason in await command("resume", session_id, status=1)


@pytest.mark.parametrize("program", ["sh", "bash", "zsh", "fish", "tcsh", "pwsh"])
def test_a_real_shell_takes_hostile_words_as_text(program, tmp_path):
    if not (shutil.which(program) and shutil.which("printenv")):
        pytest.skip(f"{program} is not on PATH")
    shell = "powershell" if program == "pwsh" else "posix"
    # PowerShell is given no character that a batch file would act on, and takes a backslash for a separator.
    words = [word.translate(dict.fromkeys(b'"\\!')) for word in HOSTILE] if shell == "powershell" else HOSTILE
    script = []
    for word in words:
        (tmp_path / word).mkdir()
        script.append(command_line(shell, ["touch", "--", word], str(tmp_path / word)))
    subprocess.run([program, "-c", "\n".join(script)], cwd=tmp_path, check=True, timeout=60)
    made = {path.relative_to(tmp_path).parts for path in tmp_path.rglob("*")}
    assert made == {parts for word in words for parts in ((word,), (word, word))}


@pytest.mark.parametrize(
    ("shell", "word", "folder"), [("cmd", "a", "C:\\%PATH%"), ("powershell", "a&b", None), ("posix", "a\nb", None)]
)
def test_what_cannot_be_quoted_is_refused(shell, word, folder):
    with pytest.raises(Unquotable):
        command_line(shell, ["tool", word], folder)


async def test_list_names_the_tool_and_can_leave_out_subagents(host, command):
    await imported(host, "main", "codex")
    await imported(host, "helper", "codex", parent="main", relation="subagent")
    assert "codex  [subagent] a" in await command("list")
    assert [line.split()[0] for line in (await command("list", "--top-level")).splitlines()] == ["ID", "main"]


async def test_show_marks_a_running_call_and_names_its_subagent(host, command):
    def call(id, **fields):
        return {"type": "tool-call", "id": id, "name": id, "arguments": "{}", **fields}

    calls = [call("done"), call("task", meta={"subagentSessionId": "helper"})]
    result = {"type": "tool-result", "callId": "done", "content": []}
    events = [
        event("turn/start", 2, runner="import"),
        event("user/message", 2, message=message("go")),
        event("assistant/message", 2, message={"role": "assistant", "content": calls}),
        event("tool/start", 2, callId="task"),
        event("tool/result", 2, message={"role": "tool", "content": [result]}),
    ]
    await host.new("s", {"role": "assistant", "content": [call("never answered")]})
    await host.call("session.append", sessionId="s", events=events)
    shown = await command("show", "s")
    assert "[call task] {}\n  [subagent] helper\n  [running]\n" in shown and shown.count("[running]") == 1
    await host.call("session.stop", sessionId="s")
    assert "[running]" not in await command("show", "s")
