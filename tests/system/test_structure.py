"""check_structure.py passes a sound tree, and fails each kind of breach."""

import shlex
import sys

import pytest

from harness import SOURCE_DIR, build_variable, run

SOUND = {
    "docs/architecture.md":
        "| `daemon/` | Job |\n|---|---|\n| `base/` | |\n| `ledger/` | |\n| `methods/` | |\n",
    "proto/wire.h": "struct wire { int x; };",
    "daemon/base/log.h": '#include "proto/wire.h"',
    "daemon/base/log.c": "#include <stdio.h>\nvoid say(char *text) { puts(text); }",
    "daemon/ledger/sum.h": '#include "daemon/base/log.h"',
    "daemon/ledger/sum.c": '#include "daemon/ledger/sum.h"\nint sum(void) { return 1; }',
    "daemon/methods/dispatch.c": "int row(void);\nint dispatch(void) { return row(); }",
    "daemon/methods/row.c": "int dispatch(void);\nint row(void) { return dispatch(); }",
}


@pytest.mark.parametrize("files, complaint", [
    ({}, ""),
    ({"daemon/base/up.h": '#include "daemon/ledger/sum.h"'}, "against the order"),
    ({"daemon/base/up.h": '#include "../ledger/sum.h"'}, "not by its path from the root"),
    ({"proto/up.h": '#include "daemon/base/log.h"'}, "against the order"),
    ({"daemon/new/new.h": ""}, "daemon/new/ is in no table"),
    ({"daemon/base/log.h": "#include <uv.h>"}, "sum.c must do no I/O, but includes uv.h"),
    ({"daemon/ledger/io.c": "#include <unistd.h>\nvoid f(void) { close(0); }"}, "uses close"),
    ({"daemon/ledger/io.c": "void say(char *);\nvoid f(void) { say(0); }"}, "uses say"),
    ({"daemon/base/a.c": "int b(void);\nint a(void) { return b(); }",
      "daemon/base/b.c": "int a(void);\nint b(void) { return a(); }"}, "a cycle"),
    ({"daemon/base/a/a.h": '#include "daemon/base/b/b.h"',
      "daemon/base/b/b.h": '#include "daemon/base/a/a.h"'}, "a cycle"),
    ({"daemon/base/again.h": "struct wire {\n};"}, "struct wire is defined in"),
])
def test_it_judges(workdir, files, complaint):
    for name, text in (SOUND | files).items():
        (workdir / name).parent.mkdir(parents=True, exist_ok=True)
        (workdir / name).write_text(text + "\n")
    for source in workdir.rglob("*.c"):
        run([*shlex.split(build_variable("CC")), "-I", workdir, "-c", source], cwd=source.parent)
    command = [sys.executable, SOURCE_DIR / "tests/check_structure.py", workdir, workdir]
    assert complaint in run(command, status=1 if complaint else 0).stderr
