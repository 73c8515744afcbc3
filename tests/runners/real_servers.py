"""llama.cpp and Ollama on loopback, with one small model that gives short replies."""

import os
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2

from benchmarks.cluster import free_port

NAME = "small"
WINDOW = 1024
REPLY_TOKENS = 8  # A reply may begin with white space, and one with nothing more fails its turn.
THREADS = 1  # The servers run side by side.


@contextmanager
def ollama(folder, weights):
    """Yields its URL, and the GGUF file that it made of the weights."""
    program, port = os.environ.get("OLLAMA", "ollama"), free_port()
    env = os.environ | {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
    env |= {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    # Its OpenAI endpoint overrides a model's temperature, so `top_k` is what keeps replies from being random.
    parameters = {"num_ctx": WINDOW, "num_predict": REPLY_TOKENS, "num_thread": THREADS, "top_k": 1}
    lines = [f"FROM {Path(weights).resolve()}", *(f"PARAMETER {name} {value}" for name, value in parameters.items())]
    (folder / "Modelfile").write_text("\n".join(lines))
    with _running([program, "serve"], env, folder, f"http://127.0.0.1:{port}/"):
        subprocess.run([program, "create", NAME, "--quantize", "q8_0"], env=env, cwd=folder, check=True)
        shown = subprocess.check_output([program, "show", NAME, "--modelfile"], env=env, text=True)
        yield f"http://127.0.0.1:{port}/v1", re.search(r"^FROM (.+)", shown, re.MULTILINE)[1]


@contextmanager
def llama_cpp(folder, gguf, *flags):
    """Yields its URL."""
    port = free_port()
    command = [os.environ.get("LLAMA_SERVER", "llama-server"), "--model", gguf, "--port", port, "--jinja", *flags]
    command += ["--ctx-size", WINDOW, "--predict", REPLY_TOKENS, "--threads", THREADS, "--parallel", 1, "--temp", 0]
    with _running(command, os.environ | {"HOME": str(folder)}, folder, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def _running(command, env, folder, health):
    log = folder / "server.log"
    with log.open("wb") as out, subprocess.Popen([*map(str, command)], env=env, stdout=out, stderr=out) as process:
        try:
            deadline = time.monotonic() + 120
            while not _is_ready(health):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield
        finally:
            process.terminate()


def _is_ready(url):
    try:
        return httpx2.get(url, trust_env=False).is_success
    except httpx2.TransportError:
        return False
