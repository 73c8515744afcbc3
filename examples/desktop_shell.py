"""A desktop shell that owns a gateway: python examples/desktop_shell.py DATA_FOLDER

The gateway's stdin is a pipe that only this process holds. However the shell ends, even by SIGKILL, the system closes
that pipe, and the gateway finishes its writes and stops its workers.
"""

import argparse
import json
import subprocess
import sys
from contextlib import suppress
from urllib.parse import quote


def main(data: str) -> None:
    command = ["sessiongate", "serve", "--data", data, "--port", "0", "--json", "--exit-with-stdin"]
    # Leaving this block closes the pipe and waits for the gateway.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as gateway:
        assert gateway.stdout
        line = gateway.stdout.readline()
        if not line:
            sys.exit("The gateway did not start.")  # It has put the reason on stderr.
        ready = json.loads(line)  # {"url": ..., "token": ..., "pid": ...}
        show_window(f"{ready['url']}/#token={quote(ready['token'], safe='')}")


def show_window(link: str) -> None:
    """A real shell loads the link in a web view here, and returns when the window closes."""
    print(f"Open {link} and press Enter here to quit.", flush=True)
    with suppress(KeyboardInterrupt):
        sys.stdin.readline()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", help="the data folder")
    main(parser.parse_args().data)
