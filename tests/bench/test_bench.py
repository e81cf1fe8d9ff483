"""The benchmark still runs. Nothing here depends on a speed."""

import os
import re
import sys

from harness import BUILD_DIR, SOURCE_DIR, run


def bench(*arguments, **options):
    variables = {**os.environ, "GPUMEM_BUILD_DIR": str(BUILD_DIR), "PYTHONPATH": "support"}
    command = [sys.executable, "-B", "-m", "bench", *arguments]
    return run(command, env=variables, cwd=SOURCE_DIR / "tests", timeout=300, **options)


def test_it_judges_what_it_measured_and_skips_the_rest():
    report = bench("--effort", "0.01", "queries", "card", "footprint").stdout
    assert re.search(r"^  library +[\d.]+ [num]?s ", report, re.MULTILINE)
    assert re.search(r"^gpumemd resident .* (met|MISSED)$", report, re.MULTILINE)
    # A simulated card settles no target that is about a real one.
    assert re.search(r"^first limits .* skipped$", report, re.MULTILINE)


def test_it_names_the_groups_when_one_is_unknown():
    assert "is none of queries, load" in bench("querys", status=2).stderr
