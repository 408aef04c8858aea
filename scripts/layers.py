#!/usr/bin/env python3
"""Checks that affinity-core's imports point one way, and that the simulator keeps to its own files.

The layers are read from the first table of docs/contributing/architecture.md. A file may name only its own folder
and those listed before it, and no circle of imports may have more than three files. A name that is
re-exported counts as the file that defines it. Tests and comments may name anything.

Outside SIMULATOR, no code asks which back end it has, except to declare a module. No file allows dead code throughout.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "affinity-core/src"
LARGEST_CIRCLE = 3
# Modules that are not named after their folders.
FOLDERS = {"__private": "support"}

# The seam declares the question, and the device map chooses the back end.
SIMULATOR = re.compile(
    r"sim\.rs|driver/(mod\.rs|host\.rs|unwritten\.rs|sim/.*)|libraries/(\w+/)?host\.rs|(kernel|mesh|nccl)/simulated/.*|registry/map\.rs"
)
ASKS_FOR_BACK_END = re.compile(r"\bSIM_FEATURE\b|\.host\(\)|\bDriver::host\b|\bSpec::Simulated\b")
MODULE_DECLARATION = re.compile(r"(#\[[^\]]*\]\s*)+(pub(\([^)]*\))?\s+)?mod\s+\w+;")
ALLOWS_DEAD_CODE = re.compile(r"#!\[[^\]]*\b(allow|expect)\([^\]]*(?<![\w:])(dead_code|unused\w*)")

Name = tuple[str, ...]

NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.S
)
FOR_TESTS = re.compile(r"#\[cfg\((?:all\()?(?:test|doc)\b[^\]]*\]")
USE = re.compile(r"\b(pub(?:\([^)]*\))?\s+)?use\s+([\w$][^;]*);")
INLINE_MODULE = re.compile(r"\bmod\s+\w+\s*\{")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


def end_of_item(code: str, start: int) -> int:
    depth = 0
    for at in range(start, len(code)):
        depth += (code[at] in "{[(") - (code[at] in "}])")
        if depth == 0 and code[at] in ";}":
            return at + 1
    return len(code)


def code_of(file: Path) -> str:
    code = NOT_CODE.sub('""', file.read_text().replace('feature = "sim"', "SIM_FEATURE"))
    while found := FOR_TESTS.search(code):
        code = code[: found.start()] + code[end_of_item(code, found.end()) :]
    return re.sub(r"pub\(in [^)]*\)", "pub", code).replace("$crate", "crate")


def leaves(tree: str) -> Iterator[tuple[Name, str]]:
    """Each path of a `use`, and the name that it gets."""
    stack: list[Name] = [()]
    path: Name = ()
    alias = None
    tokens = iter(re.findall(r"\w+|[*{},]", tree) + [","])
    for token in tokens:
        if token == "{":
            stack.append(stack[-1] + path)
            path = ()
        elif token in ",}":
            if path:
                whole = stack[-1] + (() if path == ("self",) else path)
                yield whole, alias or whole[-1]
            path, alias = (), None
            if token == "}":
                stack.pop()
        elif token == "as":
            alias = next(tokens)
        else:
            path += (token,)


class Crate:
    def __init__(self) -> None:
        self.files: dict[Name, Path] = {}
        self.paths: dict[Name, list[Name]] = {}
        self.imported: dict[Name, dict[str, Name]] = {}
        self.globs: dict[Name, list[Name]] = {}
        self.code: dict[Name, str] = {}
        self.read((), SOURCE / "lib.rs")

    def read(self, module: Name, file: Path) -> None:
        code = self.code[module] = code_of(file)
        self.files[module] = file
        folder = file.parent if file.stem in ("lib", "mod") else file.with_suffix("")
        for child in re.findall(r"\bmod\s+(\w+);", code):
            stem = folder / FOLDERS.get(child, child)
            self.read(module + (child,), stem / "mod.rs" if stem.is_dir() else stem.with_suffix(".rs"))

        inline = [range(m.start(), end_of_item(code, m.start())) for m in INLINE_MODULE.finditer(code)]

        def in_file(path: Name, at: int) -> Name:
            nested = any(at in span for span in inline)
            return ("self",) + path[1:] if nested and path[0] == "super" else path

        paths, imported, globs = [], {}, []
        for use in USE.finditer(code):
            for path, name in leaves(use[2]):
                paths.append(in_file(path, use.start()))
                if name == "*":
                    globs.append(paths[-1][:-1])
                elif path != (name,):
                    imported[name] = paths[-1]
        rest = USE.sub(lambda use: " " * len(use[0]), code)
        paths += [in_file(tuple(m[0].split("::")), m.start()) for m in PATH.finditer(rest)]
        self.paths[module], self.imported[module], self.globs[module] = paths, imported, globs

    def resolve(self, module: Name, path: Name) -> Name | None:
        """The module that defines what `path` names in `module`, if that is in this crate."""
        for index, part in enumerate(path):
            if part == "crate":
                module = ()
            elif part == "super":
                module = module[:-1]
            elif module + (part,) in self.files:
                module += (part,)
            elif part in self.imported[module] and self.imported[module][part][0] != part:
                return self.resolve(module, self.imported[module][part] + path[index + 1 :])
            elif part != "self":
                if index == 0:
                    return None
                for glob in self.globs[module]:
                    source = self.resolve(module, glob)
                    if source is not None and re.search(rf"\b{re.escape(part)}\b", self.code[source]):
                        return self.resolve(source, ("self",) + path[index:])
                break
        return module


def reachable(imports: dict[Name, set[Name]], start: Name) -> set[Name]:
    seen, todo = {start}, [start]
    while todo:
        new = imports[todo.pop()] - seen
        seen |= new
        todo += new
    return seen


def simulator_faults(crate: Crate, imports: dict[Name, set[Name]]) -> Iterator[str]:
    def path(module: Name) -> str:
        return crate.files[module].relative_to(SOURCE).as_posix()

    for module, code in crate.code.items():
        if ALLOWS_DEAD_CODE.search(code):
            yield f"{path(module)} allows dead code throughout"
        if SIMULATOR.fullmatch(path(module)):
            continue
        reaches_in = any(other[:2] in (("driver", "host"), ("driver", "sim")) for other in imports.get(module, ()))
        if reaches_in or ASKS_FOR_BACK_END.search(MODULE_DECLARATION.sub("", code)):
            yield f"{path(module)} asks which back end it has; give `Driver` a method, or use a file of the simulator"


def main() -> int:
    table = re.search(r"(^\|.*\n)+", (ROOT / "docs/contributing/architecture.md").read_text(), re.M)
    cells = [row.split("|")[1] for row in table[0].splitlines()] if table else []
    order = [name for cell in cells for name in re.findall(r"`(\w+)(?:/|\.rs)`", cell)]

    crate = Crate()
    modules = [module for module in crate.files if module]
    imports = {m: {crate.resolve(m, path) for path in crate.paths[m]} - {None, (), m} for m in modules}

    def layer(module: Name) -> str:
        return FOLDERS.get(module[0], module[0])

    def shown(module: Name) -> str:
        return str(crate.files[module].relative_to(SOURCE))

    present = {layer(module) for module in modules}
    faults = [f"`{name}` is not in the table of layers" for name in present - set(order)]
    faults += [f"the table of layers has `{name}`, but the crate has not" for name in set(order) - present]
    if not faults:
        faults = [
            f"{shown(module)} imports {shown(other)}, which is in a later layer"
            for module in modules
            for other in imports[module]
            if order.index(layer(other)) > order.index(layer(module))
        ]
    faults += simulator_faults(crate, imports)
    reach = {module: reachable(imports, module) for module in modules}
    circles = {frozenset(other for other in reach[m] if m in reach[other]) for m in modules}
    faults += [
        f"{len(circle)} files import each other: {', '.join(sorted(map(shown, circle)))}"
        for circle in circles
        if len(circle) > LARGEST_CIRCLE
    ]
    for fault in sorted(faults):
        print(fault, file=sys.stderr)
    if not faults:
        edges = sum(map(len, imports.values()))
        print(f"{edges} imports between {len(modules)} files keep to {len(order)} layers")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
