"""Runs each cmocka program in the build's $(unit_tests)."""

import pytest

from harness import BUILD_DIR, build_variable, run


@pytest.mark.parametrize("program", build_variable("unit_tests").split())
def test_cmocka_program(program):
    if not (BUILD_DIR / program).exists():
        pytest.skip(f"{program} is not built: `make check` builds it where cmocka is installed")
    assert "[       OK ]" in run([BUILD_DIR / program], cwd=BUILD_DIR).stdout, "no case ran"
