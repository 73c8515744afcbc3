from tests.cli.running import on_terminal
from tests.support import message


async def test_progress_shows_only_where_it_cannot_garble_the_export(host, tmp_path):
    await host.new("s", message("a", "hello"))
    seen = await on_terminal(host.data, "export", "s", "-o", str(path := tmp_path / "s.md"))
    assert "Exporting" in seen and f"{path.stat().st_size} bytes" in seen
    seen = await on_terminal(host.data, "export", "s")
    assert "hello" in seen and "Exporting" not in seen
