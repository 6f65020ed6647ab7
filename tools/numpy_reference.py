#!/usr/bin/env python3
"""Write tests/data/numpy_reference.json: what NumPy gives for each row of the guide's table of its calls. It needs NumPy 2."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]


def calls() -> list[tuple[str, str]]:
    """NumPy's call and Foldwork's, from each row of the table."""
    section = (ROOT / "docs/guide.md").read_text().split("## Coming from NumPy and JAX")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(.+?)` \| `(.+?)` \|", section, re.MULTILINE)
    return [(theirs, ours.replace("\\|", "|")) for theirs, ours in rows]


def tables() -> dict[str, Any]:
    generator = np.random.default_rng(1)
    with_nan = np.round(generator.normal(size=(4, 5)), 1)
    with_nan[[0, 2, 3], [0, 3, 3]] = np.nan
    return {
        "plain": np.round(generator.normal(size=(5, 7)) * 3, 3),
        "ties": generator.integers(-2, 3, (6, 4)).astype(float),
        "nan": with_nan,
        "tall": np.round(generator.normal(size=(33, 1)), 2),
        "single": np.array([[2.5]]),
        "no rows": np.zeros((0, 3)),
        "no columns": np.zeros((3, 0)),
    }


def stored(array: Any) -> dict[str, Any]:
    """JSON has no NaN and no infinity, so those are text."""
    numbers = np.asarray(array, float)
    return {"shape": numbers.shape, "cells": [x if np.isfinite(x) else str(x) for x in numbers.ravel().tolist()]}


def case(x: Any) -> dict[str, Any]:
    """The inputs, and each call's result, or None where NumPy raises an error."""
    v = x[-1] if len(x) else np.arange(x.shape[1], dtype=float)
    i = np.array([x.shape[1] - 1, 0, x.shape[1] // 2, 0] if x.shape[1] else [0])
    results: dict[str, Any] = {}
    for theirs, ours in calls():
        # NumPy leaves the cast of a NaN undefined.
        own = np.nan_to_num(x) if "astype" in theirs else x
        try:
            results[ours] = stored(eval(theirs, {"np": np, "x": own, "v": v, "i": i}))
        except (ValueError, IndexError):
            results[ours] = None
    return {"x": stored(x), "v": stored(v), "i": stored(i), "results": results}


def main() -> None:
    warnings.simplefilter("ignore")
    lines = [f"{json.dumps(name)}:{json.dumps(case(x), separators=(',', ':'))}" for name, x in tables().items()]
    (ROOT / "tests/data/numpy_reference.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
