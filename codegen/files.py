"""Which files are generated, and what each should hold."""

import subprocess
import sys
from pathlib import Path

import gateway.rpc.methods  # noqa: F401 (importing it fills the table of methods)
from codegen import javascript, python_methods, python_types
from codegen.api import read_api
from codegen.reference import reference
from gateway.rpc.discover import document

ROOT = Path(__file__).resolve().parents[1]

_NOTICE = "Generated from the methods in gateway/rpc by `make generate`. Do not edit."
_COMMENTS = {".py": "# {}\n", ".ts": "// {}\n\n", ".js": "// {}\n\n", ".md": "<!-- {} -->\n\n"}


def generated_files() -> dict[str, str]:
    """The text of each file, by its path in the repository."""
    api = read_api(document())
    bodies = {
        "clients/python/sessiongate_client/_methods.py": _format_python(python_methods.module(api)),
        "clients/python/sessiongate_client/types.py": _format_python(python_types.module(api)),
        "clients/js/src/methods.js": javascript.method_sets(api),
        "clients/js/src/types.d.ts": javascript.declarations(api),
        "docs/reference.md": reference(document()),
    }
    return {path: _COMMENTS[Path(path).suffix].format(_NOTICE) + body for path, body in bodies.items()}


def stale_files() -> dict[str, str]:
    """The generated files that are missing or differ from what is on disk."""
    return {
        path: text
        for path, text in generated_files().items()
        if not (ROOT / path).exists() or (ROOT / path).read_text("utf-8") != text
    }


def _format_python(source: str) -> str:
    """Ruff wraps the long lines, so the generators need not, and `make lint` agrees with the result."""
    command = [sys.executable, "-m", "ruff", "format", "-"]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, encoding="utf-8", cwd=ROOT, check=True).stdout
