"""Tests ./run on a project of one file, with stand-ins for the programs that manage packages."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

PROGRAM = """
#include <cstdio>
int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) std::printf("[%s]", argv[i]);
  return argc == 3 ? 2 : 0;
}
"""

MESON_BUILD = """
project('sample', 'cpp')
executable('tensact', 'main.cpp')
check = executable('check', 'main.cpp', build_by_default: false)
test('passes', check)
test('fails', check, args: ['a', 'b'])
"""


class RunTest(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.checkout = self.scratch / "a checkout"
        shutil.copytree(ROOT / ".ci", self.checkout / ".ci")
        shutil.copy(ROOT / "run", self.checkout)
        (self.checkout / "main.cpp").write_text(PROGRAM)
        (self.checkout / "meson.build").write_text(MESON_BUILD)
        (self.checkout / "packages.txt").write_text("# A comment\ng++\nmeson\n")
        (self.scratch / "bin").mkdir()
        self.stand_in("dpkg-query", "printf 'installed g++\\ninstalled meson\\n'")
        self.stand_in("apt-get", 'echo "apt-get $*"')
        self.stand_in("sudo", 'echo sudo; exec "$@"')

    def stand_in(self, name, script):
        (self.scratch / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.scratch / "bin" / name).chmod(0o755)

    def start(self, *arguments):
        environment = {**os.environ, "PATH": f"{self.scratch}/bin:{os.environ['PATH']}"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([self.checkout / "run", *arguments], cwd=self.scratch, env=environment, **pipes)

    def finish(self, *arguments):
        process = self.start(*arguments)
        return *process.communicate(), process.returncode

    def test_builds_once_and_then_only_runs(self):
        self.assertEqual(self.finish()[0], "[train][mlp][--workers][2][--ps][1]")
        self.assertFalse((self.checkout / "build/check").exists())
        self.assertEqual(self.finish("a b", "c"), ("[a b][c]", "", 2))

    def test_two_at_once_build_one_after_the_other(self):
        outputs = [process.communicate() for process in [self.start("x"), self.start("x")]]
        self.assertEqual([out for out, _ in outputs], ["[x]", "[x]"])
        self.assertEqual(sum("Configuring" in errors for _, errors in outputs), 1)

    def test_recovers_from_an_interrupted_set_up_and_from_a_move(self):
        self.finish()
        (self.checkout / "build/build.ninja").unlink()
        (self.checkout / "build/meson-private/coredata.dat").write_text("cut")
        self.assertEqual(self.finish("x")[0], "[x]")
        self.checkout = self.checkout.rename(self.scratch / "moved")
        (self.checkout / "meson.build").touch()
        self.assertEqual(self.finish("x")[0], "[x]")

    def test_a_failed_build_does_not_run_the_old_program(self):
        self.finish()
        (self.checkout / "main.cpp").write_text("not C++")
        out, errors, status = self.finish("x")
        self.assertEqual((out, status), ("", 1))
        self.assertIn("main.cpp:1", errors)

    def test_tests_end_with_their_count(self):
        out, _, status = self.finish("test")
        self.assertEqual((out.splitlines()[-1], status), ("1 passed, 1 failed", 1))
        out, _, status = self.finish("test", "passes")
        self.assertEqual((out.splitlines()[-1], status), ("1 passed, 0 failed", 0))

    def test_installs_only_what_is_missing_and_uses_sudo_unless_root(self):
        self.stand_in("dpkg-query", "printf 'installed g++\\nnot-installed meson\\n'")
        for user in (0, 1000):
            self.stand_in("id", f"echo {user}")
            out, errors, _ = self.finish("x")
            self.assertEqual(out, "[x]")
            self.assertRegex(errors, r"(?s)^Installing missing packages: meson\n.* update\n.* install [^+]* meson\n")
            self.assertEqual("sudo" in errors, user != 0)

    def test_a_failed_installation_says_what_to_do(self):
        self.stand_in("dpkg-query", "exit 1")
        self.stand_in("apt-get", "exit 100")
        out, errors, status = self.finish()
        self.assertEqual((out, status), ("", 1))
        self.assertIn("apt-get install g++ meson", errors)
