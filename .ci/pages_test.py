import tempfile
import unittest
from pathlib import Path

from pages import violations

FILES = {
    "a.cpp": "int main() {\n  int x = 1;\n\n  x += 2;\n  return x;\n}\n",
    "docs/other.md": "# Other\n\n## Loops, and `scan`\n\n```sh\n# comment\n```\n",
}


def excerpt(code, source="a.cpp"):
    return f"<!-- from: {source} -->\n```cpp\n{code}\n```"


ALLOWED = [
    excerpt("int x = 1;\n\nx += 2;"),
    excerpt("int main() {\n      int x = 1;"),
    "```sh\n./run\n```",
    "```\nf = [&](int x) {};\n```",
    "`[&](int x)` is a lambda",
    "[a](other.md), [b](../a.cpp#L2), [c](other.md#loops-and-scan), [d](#title), [e](https://example.com/x)",
]

REFUSED = [
    (excerpt("int x = 2;"), "not in a.cpp"),
    (excerpt("x = 1;"), "not in a.cpp"),
    (excerpt("int x = 1;\nreturn x;"), "not in a.cpp"),
    (excerpt("return x;", source="b.cpp"), "no file b.cpp"),
    ("```cpp\nreturn x;\n```", "needs `<!-- from: PATH -->`"),
    ("[fine](other.md) and [`a`](a.cpp)", "a.cpp leads to no file"),
    ("![picture](missing.svg)", "missing.svg leads to no file"),
    ("[a](other.md#comment)", "no heading"),
]


def judge(text):
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        (root / "docs").mkdir()
        for name, content in {**FILES, "docs/page.md": f"# Title\n```\n```\n{text}\n"}.items():
            (root / name).write_text(content)
        return list(violations(root, [Path("docs/page.md")]))


class PagesTest(unittest.TestCase):
    def test_true_excerpts_and_working_links_pass(self):
        for text in ALLOWED:
            with self.subTest(text=text):
                self.assertEqual(judge(text), [])

    def test_a_violation_is_named_with_its_line_and_reason(self):
        for text, reason in REFUSED:
            with self.subTest(text=text):
                (message,) = judge(text)
                self.assertIn("docs/page.md:4:", message)
                self.assertIn(reason, message)
