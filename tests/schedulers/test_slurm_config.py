"""The lines written for Slurm, and gres.conf as sites write it. Needs no Slurm."""

import pytest

from harness import GIB, amd_card, pocl
from harness.simulated import rocr


@pytest.fixture
def node(gpumemd):
    cards = [amd_card(16 * GIB, 'A "B" #1', f"0000:0{bus}:00.0") for bus in (3, 4)]
    daemon = gpumemd("[device]\nmatch_id = 0000:04:00.0\nheap_size = 50%\n", [rocr(*cards)])
    daemon.dri = daemon.host.root / "dev/dri"
    return daemon


def settings(text):
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def health(node, gres, status):
    (node.directory / "gres.conf").write_text(gres.replace("DRI", str(node.dri)))
    variables = {"SLURM_CONF": node.directory / "slurm.conf"}
    return node.ctl("slurm-health", "--node", "n07", env=variables, status=status).stdout


def test_shards_are_the_heap_less_the_margin(node):
    assert settings(node.ctl("slurm-config", "--node", "n1", "gres.conf").stdout) == [
        "NodeName=n1 AutoDetect=off",
        f"NodeName=n1 Name=gpu Type=a_b_1 File={node.dri}/renderD128 Flags=amd_gpu_env",
        f"NodeName=n1 Name=gpu Type=a_b_1 File={node.dri}/renderD129 Flags=amd_gpu_env",
        f"NodeName=n1 Name=shard Type=a_b_1 File={node.dri}/renderD128 Count=15",
        f"NodeName=n1 Name=shard Type=a_b_1 File={node.dri}/renderD129 Count=7",
    ]


def test_the_shard_size_and_the_margin_can_be_chosen(node):
    text = node.ctl("slurm-config", "--node", "n1", "--shard-size", "2G", "--margin", "7G").stdout
    assert "NodeName=n1 Gres=gpu:a_b_1:2,shard:a_b_1:4" in settings(text)
    assert "# gpumem shard size: 2048 MiB" in text and "Count=0" not in text


@pytest.mark.parametrize("arguments", [["--shard-size", "1K"], ["--node", "a b"], ["other.conf"]])
def test_wrong_usage_prints_no_lines(node, arguments):
    assert node.ctl("slurm-config", *arguments, status=2).stdout == ""


def test_no_lines_without_a_gpu_or_a_daemon(gpumemd):
    daemon = gpumemd(drivers=[pocl()])
    assert "device file" in daemon.ctl("slurm-config", status=4).stderr
    daemon.stop()
    assert daemon.ctl("slurm-config", status=3).stdout == ""


@pytest.mark.parametrize("gres", [
    "Name=gpu File=DRI/renderD[128-129]\nName=shard Count=16",
    "AutoDetect=nvml\r\nnodename = n[01-08] autodetect = off name = gpu \\\r\n"
    '  file = "DRI/renderD128" # both\r\nNodeName=n7 Name=gpu File=/dev/absent\r\n',
    "# gpumem shard size: 8 MiB\nName=shard File=DRI/renderD129 Count=1K\n"
    "Name=gpu File=DRI/renderD129",
    "NodeName=other Name=gpu File=/dev/absent",
])
def test_a_gres_conf_that_fits_the_node(node, gres):
    assert health(node, gres, status=0) == ""


@pytest.mark.parametrize("gres, finding", [
    ("Name=gpu File=DRI/renderD[128-130]", "renderD130 is lost"),
    ("Name=gpu File=DRI/renderD[128-129]\nName=shard Count=18", "come to 9 GiB"),
    ("Name=gpu \\\n File=DRI/renderD129\n# gpumem shard size: 9 MiB\n"
     "Name=shard File=DRI/renderD129 Count=1K", "come to 9 GiB"),
    ("Name=gpu MultipleFiles=DRI/renderD[128-129]", "MultipleFiles"),
    ("Name=gpu File=DRI/renderD[128-129]\nName=shard File=DRI/renderD129 Count=1", "has no shards"),
    ("# gpumem shard size: 2", "needs a unit"),
    ("Include gres.conf", "include each other"),
    ("Include absent.conf", "absent.conf: No such file"),
])
def test_a_gres_conf_that_does_not(node, gres, finding):
    assert finding in health(node, gres, status=1)


def test_a_node_with_no_gres_conf_is_healthy_but_one_with_no_slurm_conf_is_not(node):
    variables = {"SLURM_CONF": node.directory / "slurm.conf"}
    assert "No such file" in node.ctl("slurm-health", env=variables, status=1).stdout
    variables["SLURM_CONF"].touch()
    assert node.ctl("slurm-health", env=variables).stdout == ""


def test_autodetect_without_slurmd_is_a_finding(node):
    (node.directory / "gres.conf").write_text("AutoDetect=rsmi\nName=gpu File=/dev/null")
    variables = {"SLURM_CONF": node.directory / "slurm.conf", "PATH": node.directory}
    assert "cannot run slurmd" in node.ctl("slurm-health", env=variables, status=1).stdout


def test_a_card_that_vanishes_is_lost_and_the_other_keeps_its_place(gpumemd):
    cards = [amd_card(8 * GIB, pci=f"0000:0{bus}:00.0") for bus in (3, 4)]
    driver = rocr(*cards)
    node = gpumemd(drivers=[driver])
    node.dri = node.host.root / "dev/dri"
    gres = node.ctl("slurm-config", "--node", "n07", "gres.conf").stdout
    assert health(node, gres, status=0) == ""
    driver.cards.pop(0).unplug()
    driver.save()
    node.call("Rescan")
    [finding] = health(node, gres, status=1).splitlines()
    assert "renderD128 is lost" in finding
