"""The last release, unpacked from git, and packages that build its programs against today's library."""

import io
import json
import re
import shutil
import subprocess
import tarfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
SETTINGS = tomllib.loads((Path(__file__).parent / "release.toml").read_text())
COMMIT: str = SETTINGS["commit"]
TARGET = ROOT / "target"
WORK = TARGET / "release-guard" / COMMIT


def cargo(folder: Path, command: str, *arguments: str) -> bool:
    """Runs cargo in `folder`. All share one target folder, so that a dependency is built once."""
    line = ["cargo", command, "--target-dir", str(TARGET), *arguments]
    return subprocess.run(line, cwd=folder, check=False).returncode == 0


def unpack(folder: Path, *paths: str) -> Path:
    """Makes `folder` hold these paths of the release, or all of it, and nothing else."""
    archive = subprocess.run(["git", "archive", COMMIT, *paths], cwd=ROOT, check=True, stdout=subprocess.PIPE)
    shutil.rmtree(folder, ignore_errors=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return folder


def pages(tree: Path) -> Iterator[tuple[str, str]]:
    """A name and the Markdown for each page of the manual, and for the doc comments of each source file.

    Every line keeps its number, so a message about a program points into the release.
    """
    for path in [tree / "README.md", *sorted(tree.glob("docs/*.md"))]:
        yield path.stem.lower(), path.read_text()
    for path in sorted(tree.glob("**/src/**/*.rs")):
        comments = (re.match(r"\s*//[/!] ?(.*)", line) for line in path.read_text().splitlines())
        text = "\n".join(comment[1] if comment else "" for comment in comments)
        if "```" in text:
            yield "_".join(path.relative_to(tree).with_suffix("").parts), text


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


def _dependencies(manifest: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """All that the root package and its tests use, without reference to its workspace."""
    found = {}
    for name, entry in (manifest["dependencies"] | manifest["dev-dependencies"]).items():
        own = {"version": entry} if isinstance(entry, str) else dict(entry)
        inherited = manifest["workspace"]["dependencies"][name] if own.pop("workspace", False) else {}
        found[name] = ({"version": inherited} if isinstance(inherited, str) else inherited) | own
    return found


def write_manifest(folder: Path, tree: Path, *, with_internals: bool) -> None:
    """Makes `folder` a package with the features and the dependencies of the release in `tree`, but today's Foldwork.

    Each feature asks for today's of the same name, so cargo refuses the package if one has gone.
    """
    released = tomllib.loads((tree / "Cargo.toml").read_text())
    today = tomllib.loads((ROOT / "Cargo.toml").read_text())
    dependencies = {name: entry for name, entry in _dependencies(released).items() if "path" not in entry}
    if with_internals:
        inner = {name: entry for name, entry in _dependencies(today).items() if "path" in entry}
        dependencies |= {name: {"path": str(ROOT / entry["path"])} for name, entry in inner.items()}
    dependencies["foldwork"] = released["dev-dependencies"]["foldwork"] | {"path": str(ROOT)}

    features = {}
    for feature, needs in released["features"].items():
        optional = [name for name, entry in dependencies.items() if entry.get("optional") and f"dep:{name}" in needs]
        features[feature] = [f"foldwork/{feature}", *(f"dep:{name}" for name in optional)]
    manifest = {
        "package": {"name": f"released-{folder.name}", "edition": released["workspace"]["package"]["edition"]},
        "workspace": {},
        "features": features,
        "dependencies": dependencies,
        "profile": {"dev": today["profile"]["dev"]},
    }
    for kind in ["example", "test"]:
        if (folder / f"{kind}s").exists():
            manifest[kind] = released[kind]
    (folder / "Cargo.toml").write_text("".join(f"{key} = {_toml(value)}\n" for key, value in manifest.items()))
    # Today's versions of the dependencies are the ones that are built already.
    shutil.copy(ROOT / "Cargo.lock", folder)
