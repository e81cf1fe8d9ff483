"""Runs each cmocka program in the build's $(unit_tests)."""

import pytest

from harness import BUILD_DIR, base_environment, build_variable, run


@pytest.mark.parametrize("program", build_variable("unit_tests").split())
def test_cmocka_program(program):
    if not (BUILD_DIR / program).exists():
        pytest.skip(f"{program} is not built: `make check` builds it where cmocka is installed")
    environment = base_environment(CMOCKA_MESSAGE_OUTPUT="TAP")
    result = run([BUILD_DIR / program], env=environment, cwd=BUILD_DIR)
    assert any(line.startswith("ok ") for line in result.stdout.splitlines()), "no case ran"
