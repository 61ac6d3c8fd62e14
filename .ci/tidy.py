"""Runs clang-tidy on the build's translation units, and remembers those that passed.

A unit is checked again only when its flags, a file that it includes, the configuration or the tool has changed. No
key depends on where the checkout is, so clones share their results.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensact"
PASSED = CACHE / "clang-tidy"
TOOL = "clang-tidy-19"
# Most of a check's time goes to the bodies of library templates. This skips those that the unit never uses.
EXTRA_FLAGS = ["-fdelayed-template-parsing", "-w"]
FINDING_START = re.compile(r"^(?=\S+:\d+:\d+: (?:error|warning): )", re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    """One compilation. A file that is compiled per instruction set makes several."""

    source: Path
    flags: list[str]
    inputs: list[Path]


def output_of(command: list[str]) -> str:
    return subprocess.run(command, cwd=BUILD, check=True, stdout=subprocess.PIPE, text=True).stdout


def in_build(name: str) -> Path:
    return Path(os.path.normpath(BUILD / name))


def generate_sources() -> None:
    """Brings compile_commands.json and the generated headers up to date."""
    output_of(["ninja", "build.ninja"])
    targets = json.loads((BUILD / "meson-info/intro-targets.json").read_text(encoding="utf-8"))
    outputs = [name for target in targets if target["type"] == "custom" for name in target["filename"]]
    if headers := [os.path.relpath(name, BUILD) for name in outputs if name.endswith((".h", ".hpp"))]:
        output_of(["ninja", *headers])


def flags_of(words: list[str]) -> Iterator[str]:
    """Leaves out of a compiler's arguments those that name its source and its outputs."""
    rest = iter(words)
    for word in rest:
        if word in ("-o", "-c", "-MQ", "-MF"):
            next(rest)
        elif word != "-MD" and not word.startswith("-fdiagnostics-color"):
            yield word


def read_unit(entry: dict[str, str]) -> Unit:
    compiler, *words = [word for word in shlex.split(entry["command"]) if Path(word).name != "ccache"]
    flags = list(flags_of(words))
    rule = output_of([compiler, *flags, "-M", "-MG", entry["file"]])
    inputs = shlex.split(rule.replace("\\\n", " "))[1:]
    return Unit(in_build(entry["file"]), flags, [in_build(name) for name in inputs])


def select_units(pool: ThreadPoolExecutor, files: set[Path]) -> list[Unit]:
    """The units of the sources among `files`, and for each header that those don't include, one unit that does."""
    entries = json.loads((BUILD / "compile_commands.json").read_text(encoding="utf-8"))
    units = list(pool.map(read_unit, [entry for entry in entries if in_build(entry["file"]) in files]))
    if missing := files.difference(*(unit.inputs for unit in units)):
        others = [entry for entry in entries if in_build(entry["file"]) not in files and entry["file"].endswith(".cpp")]
        for unit in sorted(pool.map(read_unit, others), key=lambda unit: len(unit.inputs)):
            if not missing.isdisjoint(unit.inputs):
                missing.difference_update(unit.inputs)
                units.append(unit)
    return units


@cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else "absent"


@cache
def tool_version() -> str:
    return next(line for line in output_of([TOOL, "--version"]).splitlines() if "version" in line)


def key_of(unit: Unit) -> str:
    configurations = [folder / ".clang-tidy" for folder in unit.source.parents if folder.is_relative_to(ROOT)]
    contents = [f"{path} {digest_of(path)}" for path in unit.inputs + configurations]
    text = "\n".join([tool_version(), *EXTRA_FLAGS, *unit.flags, *contents])
    return hashlib.sha256(text.replace(str(ROOT), "").encode()).hexdigest()


def findings_in(unit: Unit, fixes: Path) -> list[str]:
    key = key_of(unit)
    if (PASSED / key).exists():
        return []
    start = time.monotonic()
    command = [TOOL, "--quiet", f"--export-fixes={fixes / key}.yaml", str(unit.source), "--", *unit.flags, *EXTRA_FLAGS]
    result = subprocess.run(command, cwd=BUILD, check=False, capture_output=True, text=True)
    print(f"{time.monotonic() - start:6.1f} s  {unit.source.relative_to(ROOT)}\n", end="", flush=True)
    if result.returncode != 0:
        return [part for part in FINDING_START.split(result.stdout) if part] or [f"{unit.source}: {result.stderr}\n"]
    (PASSED / key).touch()
    return []


def check(files: list[Path], fix: bool) -> bool:
    """Prints each finding in `files` once, and says whether there was none. With `fix`, mends those that it can."""
    if not (BUILD / "build.ninja").exists():
        print("clang-tidy takes its flags from the build; run `./run test` first")
        return False
    generate_sources()
    PASSED.mkdir(parents=True, exist_ok=True)
    wanted = {ROOT / file for file in files}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool, tempfile.TemporaryDirectory() as fixes:
        # The largest go first, so that all cores end together.
        units = sorted(select_units(pool, wanted), key=lambda unit: -len(unit.inputs))
        unused = wanted.difference(*(unit.inputs for unit in units))
        findings = {f"{path.relative_to(ROOT)}: no part of the build uses this file\n" for path in unused}
        findings.update(*pool.map(lambda unit: findings_in(unit, Path(fixes)), units))
        print("".join(sorted(findings)).replace(f"{ROOT}/", "").replace("../", ""), end="")
        # All at the end, since many units share a header.
        if fix and findings:
            output_of(["clang-apply-replacements-19", "--ignore-insert-conflict", fixes])
    return not findings
