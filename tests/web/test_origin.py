"""Imported sessions in a real browser: their workspaces, running calls and subagents."""

from playwright.async_api import expect

from tests.support import event, message


async def test_workspaces_a_running_call_and_its_subagent(host, page, visit):
    await host.new("main", message("a"), cwd=r"c:\Plots\Garden")
    await host.new("helper & co", message("Dig"), cwd=r"\\?\C:\plots\garden")
    await host.new("other", message("b"), cwd="/plots/Garden")
    declared = event("x-origin", sessionId="helper & co", relation="subagent", parentSessionId="main")
    await host.call("session.append", sessionId="helper & co", events=[declared])
    calls = [{"type": "tool-call", "id": id, "name": id, "arguments": "{}"} for id in ("read", "task")]
    calls[1]["meta"] = {"subagentSessionId": "helper & co"}
    asked = event("assistant/message", 2, message={"role": "assistant", "content": calls})
    await host.call("session.append", sessionId="main", events=[event("turn/start", 2, runner="import"), asked])

    await visit(host, "session=main")
    await expect(page.get_by_role("navigation", name="Sessions").get_by_role("heading")).to_have_count(2)
    running = page.locator(".fold", has_text="Running").locator(".fold-label")
    await expect(running).to_have_text(["read", "task"])
    result = {"role": "tool", "content": [{"type": "tool-result", "callId": "read", "content": []}]}
    await host.call("session.append", sessionId="main", events=[event("tool/result", 2, message=result)])
    await expect(running).to_have_text(["task"])
    await host.call("session.append", sessionId="main", events=[event("turn/end", 2, status="completed")])
    await expect(running).to_have_count(0)
    await page.get_by_role("link", name="Open subagent").click()
    await expect(page.locator(".pane-header")).to_contain_text("Dig")
    await expect(page.locator(".pane-header .badge")).to_have_text("Subagent")
