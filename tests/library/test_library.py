"""libgpumem, as a C or C++ program meets it."""

import os
import re
import select
import shlex
import shutil
import signal

import pytest

from harness import GIB, MIB, SANITIZED, SOURCE_DIR, Nvml, amd_card, build_variable, h100, helper
from harness import need_program, other_user, pocl, run, simulated, staged, wait_until
from harness.library import Library

HALF = "[defaults]\nheap_size = 50%\nalloc_percent = 25\n"
FIRST, SECOND = "0000:01:00.0", "0000:02:00.0"
FOREVER = 2**64 - 1


@pytest.fixture
def library():
    started = []

    def start(*arguments, **options):
        started.append(Library(*arguments, **options))
        return started[-1]

    yield start
    for each in started:
        if not each.process.stdin.closed:
            each.finish()


def two_cards(gpumemd, config=""):
    cards = [h100(FIRST), h100(SECOND)]
    return gpumemd(config, drivers=[simulated.nvidia(*cards), Nvml(*cards)]), cards


def one_card(gpumemd, config=""):
    return gpumemd(config, drivers=[simulated.unknown(amd_card(8 * GIB, kernel_driver=None))])


def capped_card(gpumemd):
    """An 8 GiB card that shows 3 GiB until it is given its variables."""
    return gpumemd(drivers=[simulated.catalyst(amd_card(8 * GIB, kernel_driver="fglrx"))])


def build(compiler, source, program, *packages):
    stage = staged("prefix").parents[len(build_variable("prefix").split("/")) - 2]
    flags = run(
        [need_program("pkg-config"), "--cflags", "--libs", "gpumem"],
        env={"PKG_CONFIG_PATH": staged("libdir", "pkgconfig"), "PKG_CONFIG_SYSROOT_DIR": stage,
             "PKG_CONFIG_ALLOW_SYSTEM_CFLAGS": "1", "PKG_CONFIG_ALLOW_SYSTEM_LIBS": "1"},
    ).stdout
    run([*compiler, *shlex.split(build_variable("CFLAGS")), "-Wall", "-Wextra", "-Werror", source,
         "-o", program, *shlex.split(flags), *packages])
    return program


@pytest.mark.parametrize("language", ["CC -std=c99 -pedantic", "CXX -x c++ -std=c++11 -pedantic"])
def test_a_program_builds_with_pkg_config(gpumemd, workdir, language):
    variable, *flags = language.split()
    compiler = build_variable(variable).split()
    need_program(compiler[0])
    program = build(compiler + flags, SOURCE_DIR / "tests/library/library_user.c", workdir / "user")
    daemon = gpumemd(HALF, drivers=[pocl(gib=4)])
    assert daemon.run([program]).stdout == f"{2 * GIB} {512 * MIB}\n"
    assert "cannot reach gpumemd" in run([program]).stdout


def test_the_manuals_program_works(gpumemd, workdir):
    page = (SOURCE_DIR / "docs/library.md").read_text()
    (workdir / "first.c").write_text(re.search(r"```c\n(.*?)```", page, re.S)[1])
    program = build(build_variable("CC").split(), workdir / "first.c", workdir / "first")
    assert one_card(gpumemd).run([program]).stdout == f"largest buffer: {2 * GIB}\n"


def test_it_exports_its_header_and_nothing_else():
    shared = staged("libdir", "libgpumem.so")
    symbols = run([need_program("nm"), "-D", "--defined-only", shared]).stdout
    header = re.sub(r"/\*.*?\*/", "", staged("includedir", "gpumem.h").read_text(), flags=re.S)
    declared = {f"{name}@@GPUMEM_0.1" for name in re.findall(r"\b(gpumem_\w+)\(", header)}
    assert {line.split()[-1] for line in symbols.splitlines()} == declared | {"GPUMEM_0.1"}


def test_it_neither_links_opencl_nor_takes_over_its_host():
    shared = staged("libdir", "libgpumem.so")
    assert "OpenCL" not in run([need_program("readelf"), "-d", shared]).stdout
    imports = run([need_program("nm"), "-D", "--undefined-only", shared]).stdout
    names = set(re.findall(r"(\w+)(?:@\S+)?$", imports, re.M))
    assert "connect" in names
    assert not names & {"exit", "_exit", "abort", "signal", "sigaction", "pthread_create", "umask",
                        "stderr", "stdout", "puts", "printf"}


def test_devices_and_limits_are_the_daemons(gpumemd, library):
    daemon, cards = two_cards(gpumemd, f"[device b]\nmatch_id = {SECOND}\nheap_size = 10G\n")
    program = library(daemon)
    listed = program.rows("devices")
    assert len(listed) == 2
    for row, device in zip(listed, daemon.devices()):
        assert row.pop("visible") and row.pop("platform") is None
        assert row.items() <= device.items()
    [expected] = daemon.call("GetLimits", device=SECOND)["limits"]
    assert expected["heap_size"] == 10 * GIB
    for name in (expected["device"], cards[1].uuid.upper(), cards[1].nvidia_uuid, SECOND):
        assert program.one("limits", name) == expected
        assert program.one("find", name)["id"] == expected["device"]
    under_cuda = program.one("limits", FIRST, "CUDA")["max_alloc_size"]
    assert under_cuda > program.one("limits", FIRST)["max_alloc_size"]


def test_the_default_device_is_a_gpu_in_sight(gpumemd, library):
    cards = [h100(FIRST), h100(SECOND)]
    daemon = gpumemd(drivers=[pocl(), simulated.nvidia(*cards), Nvml(*cards)])
    program = library(daemon, env={"CUDA_VISIBLE_DEVICES": "1"})
    assert program.one("limits")["device"] == cards[1].uuid
    assert not program.one("find", FIRST)["visible"]
    assert library(daemon, env={"CUDA_VISIBLE_DEVICES": ""}).one("find")["type"] == "cpu"


def test_a_machine_with_no_device(gpumemd, library):
    program = library(gpumemd())
    assert program.rows("devices") == program.rows("capacity") == []
    assert program.status("limits") == "NO_SUCH_DEVICE"
    assert "sees no device" in program.message


def test_a_device_that_is_still_being_probed_is_not_called_missing(gpumemd, library):
    driver = simulated.nvidia(h100(), faults={"platforms": {"hang": True}})
    program = library(gpumemd(drivers=[driver], wait=False))
    assert program.status("find", FIRST) == "NOT_READY"


@pytest.mark.parametrize("status, words", [
    ("NO_SUCH_DEVICE", ["limits", "nowhere"]),
    ("NO_SUCH_DEVICE", ["find", "nowhere"]),
    ("NO_SUCH_DEVICE", ["capacity", "nowhere"]),
    ("NO_SUCH_DEVICE", ["reserve", 1, 0, "nowhere"]),
    ("NO_SUCH_RESERVATION", ["join", "nothing"]),
    ("NO_SUCH_RESERVATION", ["resize", "nothing", 1]),
    ("NO_SUCH_RESERVATION", ["release_named", "nothing"]),
    ("NOT_ENOUGH_MEMORY", ["reserve", 9 * GIB, FOREVER]),
    ("INVALID_ARGUMENT", ["limits", "\udcff"]),
    ("INVALID_ARGUMENT", ["limits", None, "No such platform"]),
    ("INVALID_ARGUMENT", ["fit", 0]),
    ("INVALID_ARGUMENT", ["reserve", FOREVER]),
    ("INVALID_ARGUMENT", ["reserve_named", None, None, 0, 1]),
    ("INVALID_ARGUMENT", ["reserve_named", "\x1b[2J", None, 0, 1]),
    ("INVALID_ARGUMENT", ["release"]),
])
def test_a_refusal_has_its_status_and_spoils_nothing(gpumemd, library, status, words):
    program = library(one_card(gpumemd))
    program.send(*words)
    assert program.receive() == (status, [])
    assert program.message.isprintable() and program.message
    assert program.one("limits")["heap_size"] == 8 * GIB


@pytest.mark.parametrize("size, passes, pieces", [(GIB, 1, 1), (5 * GIB, 1, 3), (20 * GIB, 3, 4)])
def test_fit(gpumemd, library, size, passes, pieces):
    daemon = one_card(gpumemd)
    fit = library(daemon).one("fit", size)
    assert (fit["passes"], fit["pieces"]) == (passes, pieces)
    assert fit.items() <= daemon.call("Fit", size=size)["fits"][0].items()


def test_opencl_handles_map_to_cards_in_any_order(gpumemd, library):
    daemon, cards = two_cards(gpumemd)
    rows = library(daemon, env={"CUDA_VISIBLE_DEVICES": "1,0"}).rows("opencl")
    assert [(row["pci"], row["platform"]) for row in rows] == [
        (SECOND, "NVIDIA CUDA"), (FIRST, "NVIDIA CUDA")]


def test_identical_devices_map_by_their_place(gpumemd, library):
    daemon = gpumemd(drivers=[pocl(devices=2)])
    by_ordinal = sorted(daemon.devices(), key=lambda device: device["drivers"][0]["ordinal"])
    mapped = [row["id"] for row in library(daemon).rows("opencl")]
    assert mapped == [device["id"] for device in by_ordinal] and len(set(mapped)) == 2


@pytest.mark.parametrize("visible, domains", [(None, "012"), ("2,0", "20"), ("1", "1")])
def test_cards_that_share_a_bus_address_map_by_visibility(gpumemd, library, visible, domains):
    cards = [amd_card(8 * GIB, pci=f"000{domain}:02:00.0") for domain in range(3)]
    daemon = gpumemd(drivers=[simulated.rocr(*cards)])
    rows = library(daemon, env={"ROCR_VISIBLE_DEVICES": visible}).rows("opencl")
    assert [row["pci"] for row in rows] == [f"000{domain}:02:00.0" for domain in domains]


def test_a_handle_of_a_driver_that_the_daemon_lacks(gpumemd, library):
    daemon = one_card(gpumemd)
    simulated.nvidia(h100()).install(daemon)
    program = library(daemon)
    assert program.status("opencl") == "NO_SUCH_DEVICE"
    assert "does not serve" in program.message


def test_prepare_unlocks_the_card_and_turns_the_layer_on(gpumemd, library):
    daemon = capped_card(gpumemd)
    program = library(daemon, env={"OPENCL_LAYERS": "/absent/other.so"})
    assert program.one("limits")["heap_size"] == 3 * GIB
    assert program.one("fit", 4 * GIB)["passes"] == 2
    assert program.status("prepare") == "OK"

    environment = program.one("environment")
    assert daemon.call("GetLimits")["environment"].items() <= environment.items()
    layer = staged("pkglibdir", "gpumem-layer.so")
    assert environment["OPENCL_LAYERS"] == f"{layer}:/absent/other.so"
    assert program.one("limits")["heap_size"] == program.one("opencl")["reported"] == 8 * GIB
    assert program.one("fit", 4 * GIB)["passes"] == 1
    assert program.status("prepare") == "OK"


def test_a_prepared_program_is_held_to_what_it_reserves_later(gpumemd, library):
    program = library(one_card(gpumemd))
    assert program.status("prepare") == "OK"
    assert program.one("opencl")["reported"] == 8 * GIB
    program.one("reserve", GIB)
    assert program.one("limits")["heap_size"] == program.one("opencl")["reported"] == GIB


def test_prepare_names_a_conflict(gpumemd, library):
    cards = [amd_card(8 * GIB, pci=pci, kernel_driver="fglrx") for pci in (FIRST, SECOND)]
    config = f"[device old]\nmatch_id = {FIRST}\npointer_mode = 32\n"
    daemon = gpumemd(config, drivers=[simulated.catalyst(*cards)])
    program = library(daemon)
    assert program.status("prepare") == "WARNING_CONFLICT"
    assert program.message == daemon.call("GetLimits")["conflicts"][0]
    assert program.message in daemon.ctl("limits").stdout

    alone = library(daemon, env={"GPU_DEVICE_ORDINAL": "1"})
    assert alone.status("prepare") == "OK"
    assert alone.one("limits")["heap_size"] == alone.one("opencl")["reported"] == 8 * GIB


def test_prepare_after_the_first_opencl_call_is_too_late(gpumemd, library):
    program = library(capped_card(gpumemd))
    assert program.one("opencl")["reported"] == 3 * GIB
    before = program.one("environment")
    assert program.status("prepare") == "TOO_LATE"
    assert "before the first OpenCL call" in program.message
    assert program.one("environment") == before
    assert program.one("limits")["heap_size"] == 3 * GIB


def test_the_layer_asks_the_handles_daemon(gpumemd, library):
    daemon = gpumemd(HALF, drivers=[pocl(gib=4)])
    elsewhere = {"GPUMEM_SOCKET": daemon.directory / "absent.sock"}
    program = library(daemon, daemon.socket_path, env=elsewhere)
    assert program.status("prepare") == "OK"
    assert program.one("opencl")["reported"] == 2 * GIB


def test_prepare_warns_of_a_missing_layer(gpumemd, library):
    daemon = capped_card(gpumemd)
    shutil.copy(staged("libdir", "libgpumem.so.0"), daemon.libraries)
    program = library(daemon)
    assert program.status("prepare") == "WARNING_NO_LAYER"
    assert "not installed" in program.message
    assert program.one("limits")["heap_size"] == 8 * GIB


def test_prepare_warns_of_a_loader_that_takes_no_layer(gpumemd, library):
    daemon = one_card(gpumemd)
    calls = ["clGetPlatformIDs", "clGetDeviceIDs", "clGetDeviceInfo"]
    (daemon.directory / "versions").write_text("OPENCL_1.0 { global: cl*; };")
    loader = daemon.libraries / "libOpenCL.so.1"
    run([*build_variable("CC").split(), "-shared", "-fPIC", "-xc", "-", "-o", loader,
         f"-Wl,--version-script={daemon.directory}/versions"],
        input="".join(f"int {call}(void) {{ return -1; }}" for call in calls))
    program = library(daemon)
    assert program.status("prepare") == "WARNING_NO_LAYER"
    assert str(loader) in program.message


def test_a_reservation_bounds_its_process_and_ends_with_it(gpumemd, library):
    daemon = one_card(gpumemd)
    program = library(daemon)
    made = program.one("reserve", GIB)
    assert [grant["size"] for grant in made["grants"]] == [GIB]
    assert (made["name"], made["uid"], made["expires_in_ms"]) == (None, os.geteuid(), None)
    assert program.one("limits")["heap_size"] == GIB
    assert program.one("resize", made["id"], 2 * GIB)["grants"][0]["size"] == 2 * GIB
    assert program.one("limits")["heap_size"] == 2 * GIB
    assert program.one("capacity")["available"] == 6 * GIB
    assert program.one("reservations")["id"] == made["id"]
    assert program.status("release", made["id"]) == "OK"
    assert program.rows("reservations") == []

    program.one("reserve", GIB)
    program.finish()
    wait_until(lambda: not daemon.call("ListReservations")["reservations"], "its end")


def test_a_named_reservation_outlives_its_maker(gpumemd, library):
    daemon, cards = two_cards(gpumemd)
    maker = library(daemon)
    made = maker.one("reserve_named", "both", None, 60_000, GIB, 0, FIRST, SECOND)
    assert {grant["device"] for grant in made["grants"]} == {card.uuid for card in cards}
    assert 0 < made["expires_in_ms"] <= 60_000
    assert maker.status("reserve_named", "both", None, 0, 2 * GIB) == "CONFLICT"
    maker.finish()

    program = library(daemon)
    assert program.one("join", made["id"])["name"] == "both"
    assert program.one("limits", SECOND)["heap_size"] == GIB
    assert program.status("release_named", "both") == "OK"
    assert program.rows("reservations") == []


def test_only_an_admin_acts_for_another_user(gpumemd, library):
    user = other_user()
    daemon = one_card(gpumemd)
    admin, program = library(daemon), library(daemon, user=user)
    assert admin.one("reserve_named", "theirs", user.uid, 0, GIB)["uid"] == user.uid
    assert program.status("reserve_named", "mine", 0, 0, GIB) == "PERMISSION_DENIED"
    assert program.status("reserve_named", "long", None, 10**10, GIB) == "LIMIT_EXCEEDED"
    assert admin.status("release_named", "theirs") == "NO_SUCH_RESERVATION"
    assert admin.status("release_named", "theirs", user.uid) == "OK"


def test_the_environment_names_the_reservation_to_work_inside(gpumemd, library):
    daemon = one_card(gpumemd)
    job = daemon.call("Reserve", size=3 * GIB, name="job")["reservation"]["id"]
    inside = {"GPUMEM_RESERVATION": job}
    assert library(daemon, env=inside).one("limits")["heap_size"] == 3 * GIB

    rank = library(daemon, env=inside)
    assert rank.status("reserve", 4 * GIB) == "NOT_ENOUGH_MEMORY"
    assert rank.one("reserve", GIB)["parent"] == job
    assert rank.one("limits")["heap_size"] == GIB

    daemon.call("Release", id=job)
    orphan = library(daemon, env=inside)
    assert orphan.status("limits") == "NO_SUCH_RESERVATION"
    assert "GPUMEM_RESERVATION" in orphan.message


def test_the_default_device_is_the_reservations(gpumemd, library):
    daemon, cards = two_cards(gpumemd)
    job = daemon.call("Reserve", size=4 * GIB, name="job", devices=[SECOND])["reservation"]["id"]
    limits = library(daemon, env={"GPUMEM_RESERVATION": job}).one("limits")
    assert (limits["device"], limits["heap_size"]) == (cards[1].uuid, 4 * GIB)


def test_limits_do_not_grow_when_the_named_reservation_ends(gpumemd, library):
    daemon = one_card(gpumemd)
    job = daemon.call("Reserve", size=GIB, name="job")["reservation"]["id"]
    program = library(daemon, env={"GPUMEM_RESERVATION": job})
    assert program.one("limits")["heap_size"] == GIB
    daemon.call("Release", id=job)
    assert program.status("limits") == "NO_SUCH_RESERVATION"


def test_reserve_keeps_to_visible_devices(gpumemd, library):
    daemon, cards = two_cards(gpumemd)
    cards[1].hold(40 * GIB)
    program = library(daemon, env={"CUDA_VISIBLE_DEVICES": cards[1].nvidia_uuid[:12]})
    assert program.status("reserve", GIB, 0, FIRST) == "NO_SUCH_DEVICE"
    assert "hidden" in program.message
    assert program.one("reserve", GIB)["grants"][0]["device"] == cards[1].uuid
    blind = library(daemon, env={"CUDA_VISIBLE_DEVICES": ""})
    assert blind.status("reserve", GIB) == "NO_SUCH_DEVICE"


def test_reserve_keeps_to_devices_whose_files_it_may_open(gpumemd, library):
    user = other_user()
    large, small = amd_card(16 * GIB, pci=FIRST), amd_card(8 * GIB, pci=SECOND)
    daemon = gpumemd(drivers=[simulated.rocr(large, small)])
    large.render_node.chmod(0o644)
    program = library(daemon, user=user)
    assert {row["pci"]: row["visible"] for row in program.rows("devices")} == {
        FIRST: False, SECOND: True}
    assert program.one("reserve", GIB)["grants"][0]["device"] == program.one("find", SECOND)["id"]


def test_a_wait_outlasts_the_timeout_and_a_restart(gpumemd, library):
    daemon = one_card(gpumemd)
    daemon.call("Reserve", size=8 * GIB, name="all", ttl_ms=600_000)
    program = library(daemon)
    program.status("timeout", 300)
    assert program.status("reserve", GIB, 500) == "NOT_ENOUGH_MEMORY"
    program.status("timeout", 0)

    program.send("reserve", GIB, FOREVER)
    wait_until(lambda: daemon.call("GetStatistics")["waiters"], "it to queue")
    daemon.kill()
    daemon.start()
    wait_until(lambda: daemon.call("GetStatistics")["waiters"], "it to queue again")
    daemon.call("Release", name="all")
    assert program.receive()[0] == "OK"
    assert program.one("capacity")["reserved"] == GIB


def test_it_fails_without_a_daemon_and_reconnects(gpumemd, library):
    daemon = one_card(gpumemd)
    program = library(daemon)
    assert program.one("limits")["heap_size"] == 8 * GIB
    daemon.configure(HALF)
    daemon.restart()
    assert program.one("limits")["heap_size"] == 4 * GIB
    daemon.stop()
    for command in ("limits", "prepare", "devices", "capacity", "watch", "reservations"):
        assert program.status(command) == "NO_DAEMON"
        assert str(daemon.socket_path) in program.message
    daemon.start()
    assert program.one("limits")["heap_size"] == 4 * GIB


def test_a_late_answer_is_not_taken_for_the_next_one(gpumemd, library):
    daemon, cards = two_cards(gpumemd)
    program = library(daemon)
    program.one("limits", FIRST)
    program.status("timeout", 100)
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        assert program.status("limits", FIRST) == "TIMED_OUT"
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    program.status("timeout", 0)
    assert program.one("limits", SECOND)["device"] == cards[1].uuid


def test_a_forked_child_is_its_own_caller(gpumemd, library):
    daemon = one_card(gpumemd)
    program = library(daemon)
    program.one("limits")
    program.status("watch")
    child = program.one("fork")["pid"]
    program.one("reserve", GIB)
    assert daemon.call("ListReservations")["reservations"][0]["pids"] == [child]
    assert program.status("read") == "INVALID_ARGUMENT"
    assert program.one("exit")["pid"] == program.process.pid
    assert program.one("limits")["heap_size"] == 8 * GIB
    assert wait_until(lambda: program.rows("read", 1000))


@pytest.mark.parametrize("forks", [0, 40])
def test_threads_share_a_handle(gpumemd, library, forks):
    if forks and SANITIZED:
        pytest.skip("under the sanitizers: their allocator is not safe across a fork with threads")
    program = library(capped_card(gpumemd))
    assert program.one("threads", program.one("find")["id"], 3 * GIB, forks) == {"wrong": 0}


def test_it_never_writes_to_a_descriptor_that_was_taken_over(gpumemd, library):
    program = library(one_card(gpumemd))
    program.one("limits")
    program.status("reuse")
    assert program.one("limits")["heap_size"] == 8 * GIB
    assert len(os.listdir(f"/proc/{program.process.pid}/fd")) == 33
    assert not select.select([program.process.stderr], [], [], 0)[0]


def test_a_watch_follows_changes_through_a_restart(gpumemd, library):
    daemon = one_card(gpumemd)
    program = library(daemon)

    def next_reserved():
        return wait_until(lambda: program.rows("read", 1000))[0]["reserved"]

    assert program.status("watch") == "OK"
    assert next_reserved() == 0
    assert program.rows("read", 0) == []
    daemon.call("Reserve", size=GIB, name="first")
    assert next_reserved() == GIB

    daemon.kill()
    assert program.status("read", 60_000) == "NO_DAEMON"
    assert program.rows("read", 60_000) == []
    daemon.start()
    assert next_reserved() == GIB
    daemon.call("Release", name="first")
    assert next_reserved() == 0


@pytest.mark.parametrize("config, arguments, size", [
    (HALF, [], 256 * MIB),
    ("[defaults]\nheap_size = 600M\n", ["--all"], 600 * MIB),
    ("[defaults]\nheap_size = 1000003B\n", [], 1000000),
])
def test_the_example_computes_in_a_buffer_sized_by_its_limits(gpumemd, config, arguments, size):
    daemon = gpumemd(config, drivers=[pocl(gib=4)])
    result = daemon.run([helper("gpumem-example"), *arguments], env={"LD_LIBRARY_PATH": None})
    assert f"Buffer:  {size} bytes\nResult:  all {size // 8} words are right\n" in result.stdout
    assert result.stderr == ""


def test_the_example_prefers_a_gpu_and_takes_all_of_it(gpumemd):
    daemon = gpumemd(drivers=[pocl(), simulated.unknown(amd_card(8 * GIB, kernel_driver=None))])
    # The simulated driver cannot run its kernels.
    result = daemon.run([helper("gpumem-example")], status=1)
    assert "Radeon" in result.stdout and f"Buffer:  {2 * GIB} bytes" in result.stdout
    [cpu] = [device["id"] for device in daemon.devices() if device["type"] == "cpu"]
    assert "are right" in daemon.run([helper("gpumem-example"), cpu]).stdout
    assert "no such device" in daemon.run([helper("gpumem-example"), "x"], status=1).stderr


def test_the_installed_example_builds_and_needs_a_daemon(workdir):
    source = staged("datadir", "doc/gpumem/examples/example.c")
    program = build(build_variable("CC").split(), source, workdir / "example", "-lOpenCL")
    assert "cannot reach gpumemd" in run([program], status=1).stderr
