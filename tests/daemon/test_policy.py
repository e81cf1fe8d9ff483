"""The config files, through a running daemon. tests/unit/test_config.c has the syntax in full."""

import json
import os
import signal

import pytest

from harness import BUILD_DIR, GIB, MIB, SOURCE_DIR, amd_card, build_variable, built, intel_card
from harness import need_program, other_user, pocl, staged, wait_until
from harness.simulated import intel, rocr

BIG, SMALL, ARC = "0000:03:00.0", "0000:05:00.0", "0000:04:00.0"
HALF = "[defaults]\nheap_size = 50%\n"
BAD = "[defaults]\nheap_size = 50\n"


def one_card():
    return [rocr(amd_card(16 * GIB))]


def three_cards():
    big, small = amd_card(16 * GIB, "Radeon Big", BIG), amd_card(8 * GIB, "Radeon Small", SMALL)
    return [rocr(big, small), intel(intel_card(8 * GIB, pci=ARC), memory=8 * GIB)]


def heaps(daemon):
    """In GiB: the big card's, the small one's and the Arc's."""
    return [daemon.limits(address)["heap_size"] / GIB for address in (BIG, SMALL, ARC)]


def limits_of(daemon, user):
    return daemon.connect(user=user).call("GetLimits")["limits"][0]


def test_socat_gpumemctl_and_the_library_agree(gpumemd):
    daemon = gpumemd(f"{HALF}alloc_percent = 25\n", [pocl(gib=4)])
    device = daemon.devices()[0]["id"]
    socat = [need_program("socat"), "-", f"UNIX:{daemon.socket_path}"]
    raw = daemon.run(socat, input='{"method":"io.gpumem.GetLimits"}\n').stdout
    shell = built("tests/support/programs/library-shell")
    called = daemon.run([shell], input=f"limits\t{device}\t-\n").stdout
    for [limits] in (
        json.loads(raw)["parameters"]["limits"], daemon.ctl_json("limits")["limits"],
        json.loads(called)[2],
    ):
        assert (limits["heap_size"], limits["max_alloc_size"]) == (2 * GIB, 512 * MIB)
    table = daemon.ctl("limits").stdout
    assert "2 GiB" in table and "512 MiB" in table


@pytest.mark.parametrize("keys, expected", [
    ("match_name = radeon*", [1, 1, 8]),
    ("match_name = *BIG", [1, 8, 8]),
    ("match_name = Big", [16, 8, 8]),
    ("match_vendor = Intel*", [16, 8, 1]),
    ("match_vendor = AMD", [1, 1, 8]),
    (f"match_id = {SMALL}", [16, 1, 8]),
    (f"match_id = {BIG}, {ARC}", [1, 8, 1]),
    ("match_id = 0000:0[45]:*", [16, 1, 1]),
    ("match_id = 0000:0[45]:*\nmatch_name = Radeon*", [16, 1, 8]),
])
def test_a_rule_applies_where_all_its_keys_match(gpumemd, keys, expected):
    assert heaps(gpumemd(f"[device x]\n{keys}\nheap_size = 1G\n", three_cards())) == expected


def test_for_each_key_the_last_match_wins(gpumemd):
    daemon = gpumemd(
        "[device x]\nmatch_name = *\nheap_size = 1G\nalloc_percent = 25\n"
        f"{HALF}"
        "[device x]\nmatch_name = *Small\nheap_size = 2G\n"
        "[device x]\nmatch_vendor = Intel\nheap_size = auto\n",
        three_cards(),
    )
    assert heaps(daemon) == [8, 2, 8]
    assert daemon.limits(SMALL)["max_alloc_size"] == 512 * MIB


def test_drop_ins_follow_the_main_file_in_name_order(gpumemd):
    daemon = gpumemd(None, one_card(), start=False)
    last = daemon.configure("[defaults]\n\nheap_size = 3G\n", "9-last.conf")
    daemon.configure("[defaults]\nheap_size = 2G\nalloc_percent = 50\n", "10-first.conf")
    daemon.configure(BAD, "99-off.conf.disabled")
    daemon.configure(HALF)
    daemon.start()
    limits = daemon.limits()
    assert (limits["heap_size"], limits["max_alloc_size"]) == (3 * GIB, 1536 * MIB)
    origins = {setting["key"]: setting["origin"] for setting in daemon.explain()["settings"]}
    assert origins["heap_size"] == f"{last}:3"


def test_a_file_as_windows_saves_it(gpumemd):
    text = '\ufeff[Defaults]\r\n\tHeap_Size = "1.5 GiB"  # plenty\r\n  alloc_percent=50% ; half\r\n'
    limits = gpumemd(text, one_card()).limits()
    assert (limits["heap_size"], limits["max_alloc_size"]) == (1536 * MIB, 768 * MIB)


def test_thousands_of_rules(gpumemd):
    rules = [f"[device r{n}]\nmatch_name = *\nheap_size = {n} MiB\n" for n in range(1, 5001)]
    assert gpumemd("".join(rules), one_card()).limits()["heap_size"] == 5000 * MIB


def test_each_of_many_problems_is_logged_once(gpumemd):
    rules = "".join(f"[device r{n}]\nmatch_name = absent\n" for n in range(1000))
    daemon = gpumemd(rules, one_card())
    daemon.call("Rescan")
    daemon.configure(f"{rules}[device added]\nmatch_name = absent\n")
    daemon.call("Reload")
    assert daemon.log.count("matches no device") == len(daemon.problems()) == 1001


def test_the_shipped_file_changes_nothing_and_its_examples_are_valid(gpumemd):
    shipped = staged("sysconfdir", "gpumem/gpumem.conf").read_text()
    daemon = gpumemd("", one_card())
    untouched = daemon.limits()
    for text in (shipped, shipped.replace("\n#", "\n").replace("\n ", "\n# ")):
        daemon.configure(text)
        daemon.call("Reload")
        assert daemon.limits() == untouched


def test_the_manual_names_every_key(gpumemd):
    daemon = gpumemd("zzzzzzzzzzzz = 1", start=False)
    keys = daemon.run([*daemon.command, "--check"], status=None).stderr.split("one of ")[1]
    for page in ("docs/man/gpumem.conf.5", "etc/gpumem.conf"):
        text = (SOURCE_DIR / page).read_text()
        assert [key for key in keys.strip().split(", ") if key not in text] == []


def test_user_and_group_rules_only_narrow(gpumemd):
    daemon = gpumemd(
        f"{HALF}alloc_percent = 50\n"
        "[device students]\nmatch_group = 5000\nheap_size = 2G\n"
        "[device greedy]\nmatch_user = 4002\nheap_size = 100%\nalloc_percent = 100\n"
        "[device both]\nmatch_user = nobody\nmatch_group = 5000\nheap_size = 1G\n",
        one_card(),
    )
    people = {
        other_user(4001, 5000): 2, other_user(4001, groups=[5000]): 2, other_user(4001): 8,
        other_user(4002): 8, other_user(): 8, other_user(groups=[5000]): 1,
    }
    for user, gibibytes in people.items():
        limits = limits_of(daemon, user)
        assert (limits["heap_size"], limits["max_alloc_size"] * 2) == (gibibytes * GIB,) * 2, user


def test_a_per_user_heap_caps_all_that_the_user_holds(gpumemd):
    daemon = gpumemd("[device x]\nmatch_user = 4001 4002\nheap_size = 3G\n", one_card())
    first, second = (daemon.connect(user=other_user(uid)) for uid in (4001, 4002))
    first.call("Reserve", size=2 * GIB, name="a")
    assert first.error("Reserve", size=2 * GIB, name="b").name == "LimitExceeded"
    second.call("Reserve", size=3 * GIB, name="a")


def test_what_matches_nothing_is_kept_and_pointed_out(gpumemd):
    drivers = one_card()
    daemon = gpumemd(
        "[device later]\nmatch_name = Later\nheap_size = 1G\n"
        "[device typo]\nmatch_user = no-such-user\nheap_size = 1G\n",
        drivers,
    )
    unknown, unmatched = sorted(daemon.problems(), key=lambda problem: "later" in problem)
    assert f"{daemon.config_path}:1" in unmatched and "[device later]" in unmatched
    assert f"{daemon.config_path}:5" in unknown and "no-such-user" in unknown
    assert daemon.limits()["heap_size"] == 16 * GIB

    drivers[0].cards.append(amd_card(8 * GIB, "Later", SMALL))
    drivers[0].save()
    daemon.call("Rescan")
    assert daemon.limits(SMALL)["heap_size"] == GIB
    assert daemon.problems() == [unknown]


def test_what_may_be_misread_is_pointed_out(gpumemd):
    daemon = gpumemd(
        "[device a]\nmatch_user = nobody ; root\n[device b]\nmatch_vendor = AMD, Intel\n",
        one_card(),
    )
    comment, vendors = daemon.problems()
    assert '"root" is left out' in comment and "one pattern" in vendors
    assert '"root" is left out' in daemon.run([*daemon.command, "--check"]).stderr


def test_check_judges_the_files_and_starts_nothing(gpumemd):
    daemon = gpumemd(HALF, start=False)
    daemon.run([*daemon.command, "--check"])
    drop_in = daemon.configure(BAD, "a.conf")
    result = daemon.run([*daemon.command, "--check"], status=None)
    assert result.returncode > 0
    assert f"{drop_in}:2: " in result.stderr and "write 50%" in result.stderr
    assert os.listdir(daemon.runtime_dir) == []


def test_a_bad_config_stops_a_start(gpumemd):
    daemon = gpumemd(BAD, start=False)
    result = daemon.run(daemon.command, status=None)
    assert result.returncode > 0 and f"{daemon.config_path}:2: " in result.stderr
    assert not daemon.socket_path.exists()


def test_a_drop_in_that_the_daemon_cannot_read_is_an_error(gpumemd):
    user = other_user() if os.geteuid() == 0 else None
    daemon = gpumemd(HALF, start=False)
    drop_in = daemon.configure(HALF, "secret.conf")
    for locked, complaint in ((drop_in, "cannot read"), (drop_in.parent, "cannot list")):
        locked.chmod(0)
        result = daemon.run([*daemon.command, "--check"], user=user, status=None)
        locked.chmod(0o755)
        assert result.returncode > 0 and f"{locked}: {complaint}" in result.stderr


def test_a_reload_is_all_or_nothing(gpumemd):
    daemon = gpumemd(HALF, one_card())
    daemon.configure("[defaults]\nheap_size = 1G\n")
    drop_in = daemon.configure(BAD, "a.conf")
    error = daemon.error("Reload")
    assert error.name == "InvalidConfig" and f"{drop_in}:2: " in error.parameters["message"]
    assert f"{drop_in}:2: " in daemon.ctl("reload", status=7).stderr
    assert daemon.limits()["heap_size"] == 8 * GIB

    drop_in.unlink()
    daemon.ctl("reload")
    assert daemon.limits()["heap_size"] == GIB


def test_sighup_reloads_and_logs_a_bad_file(gpumemd):
    daemon = gpumemd("", one_card())
    daemon.configure(HALF)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.limits()["heap_size"] == 8 * GIB, "the new policy")
    daemon.configure(BAD)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: f"{daemon.config_path}:2: " in daemon.log, "the complaint")
    assert daemon.limits()["heap_size"] == 8 * GIB


def test_with_no_thread_to_spare_a_call_fails_and_the_daemon_lives(gpumemd):
    owner = other_user(4002)
    daemon = gpumemd("[device few]\nmatch_group = 5000\nheap_size = 1G\n", one_card(), user=owner)

    def limit_tasks(most):
        daemon.run(["prlimit", f"--pid={daemon.process.pid}", f"--nproc={most}:"], user=owner)

    limit_tasks(1)
    for error in (daemon.error("Reload"), daemon.error("Reserve", size=MIB, name="a", uid=4001)):
        assert error.name == "SystemFailure" and "start a thread" in error.parameters["message"]
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.log.count("the policy is unchanged") == 2, "the complaint")

    limit_tasks(1000)
    daemon.call("Reload")
    daemon.call("Reserve", size=MIB, name="a", uid=4001)


def test_only_an_admin_may_reload(gpumemd):
    owner = other_user(4001)
    daemon = gpumemd("", one_card(), user=owner)
    daemon.configure(HALF)
    assert daemon.connect(user=other_user()).error("Reload").name == "PermissionDenied"
    assert daemon.limits()["heap_size"] == 16 * GIB
    daemon.connect(user=owner).call("Reload")
    assert daemon.limits()["heap_size"] == 8 * GIB


def test_install_and_uninstall_spare_an_edited_file(machine, workdir):
    def make(target):
        machine().run([need_program("make"), "-C", BUILD_DIR, target, f"DESTDIR={workdir}"])

    path = workdir / build_variable("sysconfdir").lstrip("/") / "gpumem/gpumem.conf"
    make("install-config")
    make("uninstall-config")
    assert not path.parent.exists()
    make("install-config")
    path.write_text(HALF)
    make("install-config")
    make("uninstall-config")
    assert path.read_text() == HALF
