"""Checks that today's library has all that the last release declared, and that the release's programs type-check.

Usage: python3 tools/release/check.py
"""

import fnmatch
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from reference import CRATES, declarations
from released import COMMIT, ROOT, SETTINGS, TARGET, WORK, cargo, pages, unpack, write_manifest

DOC = TARGET / "doc"
# If a new rustdoc lays out its pages otherwise, both lists could lose a kind of line and still agree.
LANDMARKS = [
    r"foldwork::device \| mod",
    r"foldwork::prelude::Rng \| struct",
    r"foldwork::zip \| pub fn zip<",
    r"foldwork::Array \| impl<.*: pub fn map<",
    r"foldwork::Array \| impl<.* Send for Array<",
    r"Val \| impl Mul<Val<f32>> for f32",
    r"foldwork::Stats \| structfield.passes passes: u64",
    r"foldwork::ErrorKind \| OutOfMemory",
    r"foldwork::Element \| type Val",
    r"foldwork::sparse::LinearMap \| requires apply",
]


def document(tree: Path, *packages: str) -> None:
    if not cargo(tree, "doc", "--quiet", *packages, "--all-features", "--no-deps"):
        sys.exit(f"the reference of {tree} does not build")


def released_reference() -> Path:
    """The release's pages, as today's rustdoc writes them. They are built once."""
    version = subprocess.run(["rustdoc", "--version"], check=True, capture_output=True, text=True).stdout.split()[1]
    kept = WORK / f"doc-{version}"
    if not kept.exists():
        tree = unpack(WORK / "library")
        # With the same names and versions, cargo would take these crates' artifacts for today's.
        manifest = (tree / "Cargo.toml").read_text()
        renamed = re.sub(r'(?m)(^version = "|, version = "=)([\d.]+)', r"\1\2-released", manifest)
        shutil.rmtree(DOC, ignore_errors=True)
        # A lint of a later rustdoc cannot be mended in the release.
        (tree / "Cargo.toml").write_text(renamed + '[workspace.lints.rustdoc]\nall = "allow"\n')
        document(tree, *(f"--package={crate.replace('_', '-')}" for crate in CRATES))
        DOC.rename(kept)
    return kept


def keeps_declarations() -> bool:
    released = declarations(released_reference())
    for landmark in LANDMARKS:
        if not any(re.match(landmark, line) for line in released):
            sys.exit(f"reference.py cannot read this rustdoc's pages: it finds nothing like `{landmark}`")
    document(ROOT, "--workspace")
    lost = released - declarations(DOC)
    covered = {key: set(fnmatch.filter(lost, key.replace("[", "[[]"))) for key in SETTINGS["widened"]}
    missing = lost.difference(*covered.values())
    needless = [key for key, lines in covered.items() if not lines]
    for line in sorted(missing):
        print(f"gone or changed: {line}")
    for line in sorted(needless):
        print(f"listed as widened, but not a changed declaration: {line}")
    print(f"{len(released) - len(missing)} of the {len(released)} declarations of {COMMIT} stand")
    return not missing and not needless


def programs(markdown: str) -> Iterator[tuple[int, str]]:
    """The line and the source of each program that must compile, completed as rustdoc does."""
    for block in re.finditer(r"(?ms)^```(.*?)\n(.*?)^```$", markdown):
        if set(block[1].split(",")) <= {"", "rust", "no_run", "should_panic"}:
            code = re.sub(r"(?m)^( *)#( |$)", r"\1", block[2])
            source = code if "fn main(" in code else f"fn main() {{ let _ = || {{\n{code}}}; }}\n"
            yield markdown.count("\n", 0, block.start()) + 1, source


def keeps_programs() -> bool:
    tree = unpack(WORK / "source")
    package = unpack(WORK / "programs", "examples")
    write_manifest(package, tree, with_internals=False)
    # As modules of one crate, they take one run of the compiler.
    modules = {f"{name}_{line}": source for name, text in pages(tree) for line, source in programs(text)}
    (package / "src").mkdir()
    for name, source in modules.items():
        (package / "src" / f"{name}.rs").write_text(source)
    (package / "src" / "lib.rs").write_text("#![allow(unused)]\n" + "".join(f"mod {name};\n" for name in modules))
    is_sound = cargo(package, "check", "--quiet", "--lib", "--examples", "--all-features", "--keep-going")
    count = f"{len(list(package.glob('examples/*.rs')))} examples and {len(modules)} documented programs of {COMMIT}"
    print(f"the {count} type-check" if is_sound else f"some of the {count} do not type-check")
    return is_sound


if __name__ == "__main__":
    verdicts = [keeps_declarations(), keeps_programs()]
    sys.exit(not all(verdicts))
