"""One client's queries, through the socket and the library."""

from harness import GIB

from . import rigs
from .race import Timer, race
from .rigs import CLIENT_CPU, CPUS, PLACES, SERVER_CPU, request


def later_query(rig, method, work, cpus, place):
    device = rig.devices()[0]["id"]
    text = request(method, device=device)
    size = len(rig.reply_to(text)) + 1
    race(f"{method} of one device, {size} bytes; {rig.name}; {place}", {
        "bare echo": rig.socket_timer([text], cpus, path=rig.echo(text)),
        "socket": rig.socket_timer([text], cpus),
        "library": Timer(rig, ["library", work, 1, device], cpus),
    }, rounds=10)


def new_connection(rig):
    text = request("GetLimits")
    race(f"Connect, GetLimits and close; {rig.name}; one core", {
        "bare echo": rig.socket_timer([text], SERVER_CPU, clients=0, path=rig.echo(text)),
        "socket": rig.socket_timer([text], SERVER_CPU, clients=0),
    })


def every_method(rig):
    texts = {name: request(name) for name in (
        "GetLimits", "GetCapacity", "ListDevices", "Explain", "GetUse", "GetStatistics", "Reload",
        "Rescan",
    )}
    texts["Fit"] = request("Fit", size=GIB)
    echo = rig.echo(texts["GetLimits"])
    race(f"Each method, for all devices; {rig.name}; one core", {
        "bare echo of GetLimits": rig.socket_timer([texts["GetLimits"]], SERVER_CPU, path=echo),
        **{name: rig.socket_timer([text], SERVER_CPU) for name, text in texts.items()},
    }, lives=2)


def every_call(rig):
    device = rig.devices()[0]["id"]
    calls = {
        "gpumem_get_limits": ["limits", 1, device],
        "gpumem_get_limits of the default device": ["limits", 1],
        "gpumem_get_fit": ["fit", 1, device],
        "gpumem_get_capacity of all": ["capacity", 1],
        "gpumem_list_devices": ["devices", 1],
        "gpumem_prepare": ["prepare", 1],
        "gpumem_reserve and gpumem_release": ["reserve", 1],
    }
    race(f"Each library call; {rig.name}; one core",
         {name: Timer(rig, ["library", *words], SERVER_CPU) for name, words in calls.items()},
         lives=2)
    race(f"gpumem_get_limits on one handle; {rig.name}", {
        "1 thread": Timer(rig, ["library", "limits", 1, device], CLIENT_CPU),
        "16 threads": Timer(rig, ["library", "limits", 16, device], CPUS[1:]),
    })


def measure(options):
    with rigs.on_simulated_card() as small, rigs.on_many_simulated_cards() as large:
        for rig in (small, large):
            rig.start_job()
            rig.pin()
        for place, cpus in PLACES.items():
            later_query(small, "GetLimits", "limits", cpus, place)
            later_query(small, "GetCapacity", "capacity", cpus, place)
            later_query(large, "GetLimits", "limits", cpus, place)
        for rig in (small, large):
            new_connection(rig)
            every_method(rig)
            every_call(rig)
