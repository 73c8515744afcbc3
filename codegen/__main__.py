"""`python -m codegen` rewrites the generated files that are out of date."""

from codegen.files import ROOT, stale_files

for path, text in stale_files().items():
    (ROOT / path).write_text(text, "utf-8", newline="\n")
    print(f"Wrote {path}")
