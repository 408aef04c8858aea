#!/usr/bin/env python3
"""Follows docs/tutorial.md in an empty folder, as a reader would.

An `sh` block is run, a block that starts with a file's name is saved, and a `diff` block is applied. A `text` block
is what `cargo run` must then print, though it may leave lines out and wrap them.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.S | re.M)
EDIT = re.compile(r"^-(.*\n)((?:\+.*\n)+)", re.M)


def run_shell(commands: str) -> None:
    """Its folder and its variables last, as in the reader's shell."""
    script = f"{{\n{commands}}} >&2\nenv -0"
    output = subprocess.run(["bash", "-ec", script], stdout=subprocess.PIPE, text=True, check=True).stdout
    os.environ.update(entry.partition("=")[::2] for entry in output.split("\0") if entry)
    os.chdir(os.environ["PWD"])


def apply(diff: str, files: set[Path]) -> None:
    for old, new in EDIT.findall(diff):
        places = [file for file in files for line in file.read_text().splitlines(keepends=True) if line == old]
        if len(places) != 1:
            sys.exit(f"{len(places)} lines read: {old}")
        places[0].write_text(places[0].read_text().replace(old, re.sub(r"(?m)^\+", "", new)))


def check(shown: str) -> None:
    done = subprocess.run(["cargo", "run", "--quiet"], capture_output=True, text=True, check=False)
    printed = done.stdout + done.stderr
    is_as_shown = all(line in printed for line in shown.splitlines()) and "warning" not in printed
    if not is_as_shown or shown.lower().startswith("error") != bool(done.returncode):
        sys.exit(f"the tutorial shows:\n{shown}\nbut `cargo run` exits with {done.returncode}, and prints:\n{printed}")
    print(f"ok: {shown.splitlines()[0]}")


def main() -> None:
    os.environ["CARGO_TARGET_DIR"] = str(Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "tutorial")
    files: set[Path] = set()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("affinity").symlink_to(ROOT)
        for language, text in BLOCK.findall((ROOT / "docs/tutorial.md").read_text(encoding="utf-8")):
            if language == "sh":
                run_shell(text)
            elif language == "diff":
                apply(text, files)
            elif language == "text":
                check(text)
            else:
                file = Path(text.splitlines()[0].removeprefix("// "))
                file.write_text(text)
                files.add(file)


if __name__ == "__main__":
    main()
