#!/usr/bin/env python3
"""check_structure.py SOURCE_DIR BUILD_DIR

Checks the rules in docs/architecture.md against the sources and their built objects, and prints
each breach.
"""

import collections
import graphlib
import os
import re
import subprocess
import sys
from pathlib import Path

# These list their rows, which may call back into them.
TABLES = {
    "client/ctl/commands.c",
    "client/enforce/opencl/dispatch.c",
    "daemon/methods/dispatch.c",
}

WITHOUT_IO = ("daemon/devices/", "daemon/ledger/")
IO_HEADERS = re.compile(r"uv[./]|json|systemd/|CL/")
# Every other function from outside the project is taken to do I/O. The time is an argument too.
COMPUTATIONS = re.compile(r"""(__)?(
    mem(chr|cmp|cpy|move|set) | str(?!error$|ftime$)\w+ | stpcpy | v?(as|sn?)printf | \w*sscanf
    | (c|m|re)alloc(array)? | free | qsort(_r)? | bsearch | t(delete|destroy|find|search|walk(_r)?)
    | fnmatch | ctype_\w+ | to(lower|upper) | errno_location | assert_fail | stack_chk_fail
    | isoc\d+_str\w+ | _GLOBAL_OFFSET_TABLE_ | json_(object|tokener)_\w+
)(_chk)?""", re.VERBOSE)
# It prints and exits when memory runs out.
ALLOCATOR = "daemon/base/memory.c"


def folder_of(path):
    """Such as daemon/base/. A file that lies directly in daemon/ belongs to daemon/ itself."""
    return re.match(r"(\w+/){0,2}", path)[0]


def allowed_folders(page):
    """For each folder in the page's tables, those that it may include from."""
    allowed = {"proto/": {"proto/"}}
    for top, rows in re.findall(r"^\| `(\w+/)` \| Job \|\n((?:\|.*\n)+)", page, re.MULTILINE):
        above = {"proto/"}
        for name in re.findall(r"^\| `(\w+/)` \|", rows, re.MULTILINE):
            above = allowed[top + name] = above | {top + name}
        allowed[top] = above
    return allowed


def includes(text):
    return re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.MULTILINE)


def check_folders(sources, page):
    allowed = allowed_folders(page)
    for folder in sorted({folder_of(path) for path in sources} - allowed.keys()):
        yield f"{folder} is in no table of docs/architecture.md"
    for path, text in sources.items():
        for header in includes(text):
            if ".." in header:
                yield f"{path} includes {header}, not by its path from the root"
            elif header.startswith(("client/", "daemon/", "proto/", "tests/")):
                if folder_of(header) not in allowed.get(folder_of(path), {folder_of(header)}):
                    yield f"{path} includes {header}, against the order of the folders"


def check_headers_without_io(sources):
    for path in sources:
        if path.startswith(WITHOUT_IO):
            reached = [path]
            for header in reached:
                reached += sorted(set(includes(sources.get(header, ""))) - set(reached))
            for header in filter(IO_HEADERS.match, reached):
                yield f"{path} must do no I/O, but includes {header}"


def check_tags(sources):
    places = collections.defaultdict(list)
    for path, text in sources.items():
        for tag in re.findall(r"\bstruct\s+(\w+)\s*\{", text):
            places[tag].append(path)
    for tag, paths in sorted(places.items()):
        if len(paths) > 1:
            yield f"struct {tag} is defined in {' and '.join(paths)}"


def symbols_of(source, build):
    """What its newest object defines, and what it needs. Automake may prefix the object's name."""
    folder, name = build / Path(source).parent, Path(source).stem + ".o"
    objects = [found for place in (folder, folder / ".libs") for pattern in (name, f"*-{name}")
               for found in place.glob(pattern)]
    if not objects:
        sys.exit(f"{source} has no object in {build}")
    listing = subprocess.check_output(["nm", "-gP", max(objects, key=os.path.getmtime)], text=True)
    symbols = [line.split()[:2] for line in listing.splitlines()]
    return ({name for name, kind in symbols if kind not in "Uvw"},
            {name for name, kind in symbols if kind in "Uvw"})


def link(sources, build):
    """For each file, each symbol that it needs and the file that has it: None for a library."""
    symbols = {path: symbols_of(path, build) for path in sources if path.endswith(".c")}
    definers = collections.defaultdict(list)
    for path, (defined, _) in symbols.items():
        # The CUDA shim stands in front of libc's dlsym, which is the one that others mean.
        for name in defined - {"dlsym"}:
            definers[name].append(path)

    def nearest(path, name):
        """Separate programs may use one name."""
        return max(definers[name], default=None,
                   key=lambda other: len(os.path.commonpath([path, other])))

    return {path: {name: nearest(path, name) for name in sorted(needed)}
            for path, (_, needed) in symbols.items()}


def check_calls_without_io(needs):
    def does_io(name, definer):
        if definer is None:
            return not COMPUTATIONS.fullmatch(name)
        return not definer.startswith((*WITHOUT_IO, ALLOCATOR)) and any(
            does_io(name, None) for name, further in needs[definer].items() if further is None)

    for path in needs:
        if path.startswith(WITHOUT_IO):
            for name, definer in needs[path].items():
                if does_io(name, definer):
                    yield f"{path} must do no I/O, but uses {name}"


def check_cycles(uses):
    """`uses[a][b]` names something in b that a uses."""
    while True:
        try:
            return graphlib.TopologicalSorter(uses).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
        steps = [f"{user} uses {uses[user][used]} of" for user, used in zip(cycle, cycle[1:])]
        yield f"a cycle: {' '.join(steps)} {cycle[0]}"
        del uses[cycle[-2]][cycle[-1]]


def uses_among_files(needs):
    return {path: {definer: name for name, definer in needs[path].items() if definer}
            for path in needs if path not in TABLES}


def uses_among_folders(sources):
    """Down to such as client/ctl/run, which the tables leave out."""
    def folder(path):
        return re.match(r"(\w+/){0,3}", path)[0]

    uses = collections.defaultdict(dict)
    for path, text in sources.items():
        for header in includes(text):
            if header in sources and folder(header) != folder(path):
                uses[folder(path)][folder(header)] = Path(header).name
    return uses


def main(root, build):
    sources = {
        str(path.relative_to(root)): path.read_text()
        for top in ("client", "daemon", "proto") for path in sorted((root / top).rglob("*.[ch]"))
    }
    needs = link(sources, build)
    breaches = [
        *check_folders(sources, (root / "docs/architecture.md").read_text()),
        *check_headers_without_io(sources), *check_calls_without_io(needs),
        *check_cycles(uses_among_files(needs)), *check_cycles(uses_among_folders(sources)),
        *check_tags(sources),
    ]
    return "\n".join(breaches) or None


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])) if len(sys.argv) == 3 else __doc__)
