import json
import subprocess
import sys

from tests.support import serving

FAILURES = """
import asyncio, logging, threading, warnings
from gateway.monitoring.logs import start_logging
from gateway.rpc.errors import error_reply
from persistence.names import Loggable

def fail():
    raise KeyError("private words")

async def task():
    fail()

async def forget():
    asyncio.create_task(task())
    await asyncio.sleep(0)

start_logging("json")
log = logging.getLogger("projections.indexer")
log.warning("The log %s could not be indexed: %s", Loggable("a\\nb"), "private words")
log.warning("Passing over %r: %s", Loggable("c"), OSError(2, "private words"))
log.warning("Unmarked %s", "private words")
log.warning("Wrong: %d", "private words")
error_reply(1, ValueError("private words"))
asyncio.run(forget())
warnings.warn("private words")
(thread := threading.Thread(target=fail)).start()
thread.join()
fail()
"""


def test_no_failure_puts_text_in_the_log():
    logged = subprocess.run([sys.executable, "-c", FAILURES], capture_output=True, text=True).stderr
    assert "private words" not in logged
    lines = [json.loads(line) for line in logged.splitlines()]
    assert [(line["message"], line.get("error")) for line in lines] == [
        ("The log a\nb could not be indexed: [withheld]", None),
        ("Passing over 'c': FileNotFoundError (No such file or directory)", None),
        ("Unmarked [withheld]", None),
        ("Wrong: %d", None),
        ("A call failed", "ValueError"),
        ("[withheld]", "KeyError"),
        ("[withheld]", None),
        ("An exception was not caught", "KeyError"),
        ("An exception was not caught", "KeyError"),
    ]
    assert lines[-1]["stack"][-1].endswith(" in fail")


def test_serve_logs_json_on_request(tmp_path):
    (tmp_path / "data/sessions").mkdir(parents=True)
    (tmp_path / "data/sessions/notes.txt").write_text("not a log")
    with (tmp_path / "log").open("wb") as log, serving(tmp_path / "data", "--log-format", "json", stderr=log):
        pass
    (line,) = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert line["level"] == "warning"
    assert "notes.txt" in line["message"]
