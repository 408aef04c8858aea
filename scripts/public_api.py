#!/usr/bin/env python3
"""Compares affinity-core's public items with public-api.txt, so that a change to them shows in review.

    scripts/public_api.py             fails if they differ
    scripts/public_api.py --update    rewrites the file, once CHANGELOG.md has changed too

It reads the signatures in rustdoc's pages, since only a nightly compiler writes them as JSON.
"""

import difflib
import hashlib
import html
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SNAPSHOT = ROOT / "affinity-core/public-api.txt"
PAGES = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "doc/affinity_core"
# What follows these is on another item's page too, or is the standard library's.
OTHERS = re.compile(r'<h2 id="(?:deref-methods|blanket-implementations|implementors|foreign-impls)')
SECTION = re.compile(r'(?=<h2 id=")')
SIGNATURE = re.compile(r'<pre class="rust item-decl">(.*?)</pre>|<(h[34]) class="code-header">(.*?)</\2>', re.S)
AUTO_TRAIT = re.compile(r"\b(Send|Sync) for ")


def plain(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|<a href=\"#\" class=\"tooltip\".*?</a>", "", markup)
    text = html.unescape(re.sub(r"<[^>]*>", "", markup.replace('<div class="where">', " ")))
    return re.sub(r",? (?=[)])|(?<=[(]) ", "", " ".join(text.split())).rstrip(",")


def signatures(page: Path) -> Iterator[str]:
    for section in SECTION.split(page.read_text(encoding="utf-8")):
        is_auto = section.startswith('<h2 id="synthetic-')
        has_own_methods = section.startswith('<h2 id="implementations"')
        if OTHERS.match(section):
            continue
        for declaration, level, header in SIGNATURE.findall(section):
            text = plain(declaration or header)
            if declaration or (level == "h4") == has_own_methods and (not is_auto or AUTO_TRAIT.search(text)):
                yield text


def items() -> list[str]:
    subprocess.run(["rm", "-rf", PAGES], check=True)
    command = ["cargo", "doc", "--quiet", "--locked", "--no-deps", "-p", "affinity-core", "--all-features"]
    subprocess.run(command, cwd=ROOT, check=True)
    lines = set()
    for page in PAGES.rglob("*.*.html"):
        path = "::".join([*page.relative_to(PAGES).parts[:-1], page.name.split(".")[1]])
        lines |= {f"{path}: {signature}" for signature in signatures(page)}
    return sorted(lines)


def main() -> str | None:
    # The first line stands for the changelog as it was at the last update.
    stamp, *old = SNAPSHOT.read_text(encoding="utf-8").splitlines()
    new = items()
    if new == old:
        return None
    print("\n".join(difflib.unified_diff(old, new, SNAPSHOT.name, "the source", lineterm="", n=0)))
    changelog = "# CHANGELOG.md " + hashlib.sha256((ROOT / "CHANGELOG.md").read_bytes()).hexdigest()[:16]
    if sys.argv[1:] != ["--update"] or changelog == stamp:
        return "the public API has changed: say how in CHANGELOG.md, then run scripts/public_api.py --update"
    SNAPSHOT.write_text("\n".join([changelog, *new, ""]), encoding="utf-8")
    return None


if __name__ == "__main__":
    sys.exit(main())
