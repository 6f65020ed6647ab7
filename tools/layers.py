"""Checks that the modules of `core` import one way: each may name only those before it in LAYERS."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "cache",
    "error",
    "exact",
    "math",
    "ir",
    "trace",
    "scalar",
    "graph",
    "autodiff",
    "list",
    "lower",
    "plan",
    "runtime",
    "array",
    "gradient",
    "scale",
]
SOURCE = Path(__file__).parent.parent / "core" / "src"


def code(path: Path) -> str:
    """The file without its comments and strings. Documentation may link to anything."""
    return re.sub(r'//[^\n]*|"(?:[^"\\]|\\.)*"', "", path.read_text(), flags=re.DOTALL)


def heads(tree: str) -> Iterator[str]:
    """The first name of each path in what follows a `crate::`."""
    if not tree.startswith("{"):
        yield re.split(r"\W", tree, maxsplit=1)[0]
        return
    depth = 0
    for brace, name in re.findall(r"([{}])|(?<![:\w])(\w+)", tree):
        depth += {"{": 1, "}": -1, "": 0}[brace]
        if depth == 0:
            return
        if name and depth == 1:
            yield name


def homes() -> dict[str, str]:
    """The module of each name in the crate's root."""
    found = {layer: layer for layer in LAYERS} | {"with_type": "exact"}
    for module, tree in re.findall(r"^pub use (\w+)::([^;]+);", code(SOURCE / "lib.rs"), flags=re.MULTILINE):
        # What another crate defines is open to all.
        found |= {name: module if module in LAYERS else LAYERS[0] for name in heads(tree) if name not in found}
    return found


def flaws() -> Iterator[str]:
    home = homes()
    for path in sorted(set(SOURCE.rglob("*.rs")) - {SOURCE / "lib.rs"}):
        parts = path.relative_to(SOURCE).with_suffix("").parts
        if parts[0] not in LAYERS:
            yield f"{path}: `{parts[0]}` is not among the layers"
            continue
        text = code(path)
        to_root = "super::" * (len(parts) - (parts[-1] == "mod"))
        # A file's own tests are one module deeper.
        for root in re.finditer(rf"(?<![$:\w])(?:crate::|{to_root}(?!\*))", text):
            for name in heads(text[root.end() :]):
                if name not in home:
                    yield f"{path}: import `{name}` from the module that defines it"
                elif LAYERS.index(home[name]) > LAYERS.index(parts[0]):
                    yield f"{path}: `{parts[0]}` may not use `{name}`, which is in `{home[name]}`"


if __name__ == "__main__":
    sys.exit("\n".join(flaws()) or None)
