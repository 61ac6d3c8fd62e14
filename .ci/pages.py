"""Checks Markdown pages: their code is copied from files that are compiled, and their relative links lead somewhere.

The line before a C++ block is `<!-- from: PATH -->`, with a path from the root. The block's lines must follow each
other in that file too, whatever their indentation.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

BLOCK = re.compile(
    r"^(?: *<!-- from: (?P<source>\S+) -->\n)? *(?P<fence>```+)(?P<language>.*)\n(?P<code>(?:.*\n)*?) *(?P=fence) *$",
    re.MULTILINE,
)
CODE_SPAN = re.compile(r"`[^`\n]*`")
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)")
HEADING = re.compile(r"^#+ +(.*)", re.MULTILINE)
URL = re.compile(r"[a-z]+:")


def unindented(text: str) -> str:
    return "\n" + "".join(f"{line.strip()}\n" for line in text.splitlines())


def without_blocks(text: str) -> str:
    """Keeps the numbers of the other lines."""
    return BLOCK.sub(lambda block: "\n" * block[0].count("\n"), text)


def anchors_of(page: Path) -> list[str]:
    headings = HEADING.findall(without_blocks(page.read_text(encoding="utf-8")))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def judge_block(root: Path, block: re.Match[str]) -> str | None:
    source = block["source"]
    if source is None:
        is_cpp = block["language"].strip().lower() in ("cpp", "c++")
        return "a C++ block needs `<!-- from: PATH -->` on the line before it" if is_cpp else None
    if not (root / source).is_file():
        return f"there is no file {source}"
    if unindented(block["code"]) not in unindented((root / source).read_text(encoding="utf-8")):
        return f"this block is not in {source}; copy it from there again"
    return None


def judge_link(page: Path, link: str) -> str | None:
    if URL.match(link):
        return None
    name, _, anchor = unquote(link).partition("#")
    target = page.parent / name if name else page
    if not target.exists():
        return f"the link to {link} leads to no file"
    if anchor and target.suffix == ".md" and anchor not in anchors_of(target):
        return f"the link to {link} leads to no heading"
    return None


def violations(root: Path, pages: Iterable[Path]) -> Iterator[str]:
    """Describes each stale block and broken link in `pages`, which are relative to `root`."""
    for page in pages:
        text = (root / page).read_text(encoding="utf-8")
        for block in BLOCK.finditer(text):
            if reason := judge_block(root, block):
                number = text.count("\n", 0, block.start()) + 1
                yield f"{page}:{number}: {reason}"
        for number, line in enumerate(without_blocks(text).splitlines(), start=1):
            for link in LINK.findall(CODE_SPAN.sub("", line)):
                if reason := judge_link(root / page, link):
                    yield f"{page}:{number}: {reason}"
