"""What the OpenCL layer and the CUDA shim add to a program."""

from harness import GIB, built

from . import targets
from .race import Timer, race, race_first_repeats, show_time
from .rigs import CLIENT_CPU

OPENCL_LIMIT = 2 * GIB
CUDA_LIMIT = 10 * GIB
CUDA_ERROR_OUT_OF_MEMORY = 2
# HAMi-core's cost grows with the live blocks, so that making more takes it minutes.
HAMI_LIVE_MOST = 10_000


def cpus_for(rig, threads):
    """A driver that runs on the CPU needs them all."""
    return CLIENT_CPU if threads == 1 and rig.name != "PoCL" else None


def layer_ratio(rig, title, work, threads=1, live=1, lives=1, floor=None):
    def timer(work, prefix=()):
        return Timer(rig, ["opencl", work, threads, live], cpus_for(rig, threads), prefix)

    figures = race(f"{title}, {live:,} live, {threads} threads; {rig.name}", {
        "bare": timer(work),
        **({f"bare, {floor}": timer(floor)} if floor else {}),
        "gpumem": timer(work, rig.job(OPENCL_LIMIT)),
    }, lives=lives, rounds=10)
    return figures["gpumem"].median / figures["bare"].median


def measure_layer(rig, options):
    size = [built("tests/bench/opencl"), "size"]
    assert int(rig.run([*rig.job(OPENCL_LIMIT), *size]).stdout) <= OPENCL_LIMIT, "no layer"
    race_first_repeats(f"A new process, until OpenCL tells a size; {rig.name}", {
        "bare": Timer(rig, ["process", "ready", *size]),
        "gpumem": Timer(rig, ["process", "ready", *rig.job(OPENCL_LIMIT), *size]),
    }, rounds=5)
    for threads, live in ((1, 1), (1, 100_000), (16, 1)):
        layer_ratio(rig, "Create and release", "create", threads, live)
    fill = layer_ratio(rig, "Create, fill and release 1 MiB", "fill", lives=4,
                       floor="fill-with-callback")
    launch = layer_ratio(rig, "Launch a kernel and wait", "launch", lives=4)
    if rig.is_gpu:
        targets.OPENCL_FILL.judge(fill)
        targets.OPENCL_LAUNCH.judge(launch)


def cuda_prefixes(rig, hami):
    """Each way to run a program. Those that set a limit are seen to enforce it."""
    limiting = {"gpumem": rig.job(CUDA_LIMIT)}
    if hami and rig.is_gpu:
        limiting["HAMi-core"] = [
            "env", f"LD_PRELOAD={hami}", f"CUDA_DEVICE_MEMORY_LIMIT={CUDA_LIMIT}",
            f"CUDA_DEVICE_MEMORY_SHARED_CACHE={rig.directory / 'hami.cache'}",
        ]
    too_much = [built("tests/bench/cuda"), CUDA_LIMIT + GIB]
    assert int(rig.run(too_much).stdout) == 0
    for prefix in limiting.values():
        assert int(rig.run([*prefix, *too_much]).stdout) == CUDA_ERROR_OUT_OF_MEMORY, prefix
    return {"bare": [], **limiting}


def judge_added(figures, target):
    added = {way: each.beyond(figures["bare"]) for way, each in figures.items() if way != "bare"}
    print("  added: " + ", ".join(f"{way} {show_time(time)}" for way, time in added.items()))
    if target and "HAMi-core" in added:
        target.judge(added["gpumem"], added["HAMi-core"])


def measure_shim(rig, options):
    prefixes = cuda_prefixes(rig, options.hami)
    judge_added(race_first_repeats(f"A new process, until its first block; {rig.name}", {
        way: Timer(rig, ["process", "ready", *prefix, built("tests/bench/cuda"), 4096])
        for way, prefix in prefixes.items()
    }, rounds=30), targets.CUDA_START)
    for threads, live, lives, target in (
        (1, 1, 4, targets.CUDA_PAIR), (1, 10_000, 1, targets.CUDA_PAIR_CROWDED),
        (1, 100_000, 1, None), (16, 1, 1, None),
    ):
        judge_added(race(f"Allocate and free, {live:,} live, {threads} threads; {rig.name}", {
            way: Timer(rig, ["cuda", threads, live], cpus_for(rig, threads), prefix)
            for way, prefix in prefixes.items() if way != "HAMi-core" or live <= HAMI_LIVE_MOST
        }, lives=lives, rounds=10), target)
