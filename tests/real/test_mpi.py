"""Shards launched by a real mpirun, on one network stack and on one each."""

import os
import shutil
import subprocess
from contextlib import ExitStack, closing

import pytest

from support import Process, read_json
from support.shards import records_of_shards, soon
from support.tailgate import clean_environment

PLAN = ("--rate", 100, "--requests", 60, "--warmup", 3, "--output-tokens", 4, "--shard", "auto", "--out", "run")
MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "oob_tcp_if_include", "lo")


def start(tailgate, *argv, env=None):
    return closing(Process(argv, cwd=tailgate.cwd, env={**clean_environment(tailgate.cwd), **(env or {})}))


def mpirun(tailgate, *argv, env=None):
    if not shutil.which("mpirun"):
        pytest.skip("mpirun is missing: install openmpi-bin")
    with start(tailgate, *MPIRUN, *argv, env=env) as process:
        result = process.wait()
    assert result.code == 0, result


def check_merged(tailgate, count):
    """A busy machine may make a shard late, which changes none of this."""
    summary = tailgate("report", "run", "--json", expect=3).json
    assert [shard["index"] for shard in summary["shards"]] == list(range(count))
    assert {shard["status"] for shard in summary["shards"]} <= {"ok", "late"}
    assert summary["requests"]["ok"] == summary["gates"][0]["n"] == 60
    records = records_of_shards(tailgate.cwd / "run")
    assert [record["id"] - records[0]["id"] for record in records] == list(range(60))
    assert summary["metrics"]["e2e_ms"]["max"] == pytest.approx(max(record["e2e_ms"] for record in records))


def bench(tailgate, url, start_at):
    """With a gate that fails, for which no rank may be killed."""
    return (tailgate.binary, "bench", "--url", url, *PLAN, "--start-at", start_at, "--slo", "e2e.p50<=1ms")


def test_mpirun_runs_one_plan(tailgate, sim):
    mpirun(tailgate, "-n", 3, *bench(tailgate, sim().url, soon()), env={"SLURM_PROCID": "0", "SLURM_NTASKS": "1"})
    check_merged(tailgate, 3)


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True, text=True, timeout=30)


@pytest.fixture
def network():
    """A server's namespace, and two clients' with a link each to it. None has a way to anywhere else."""
    server, *clients = names = [f"tailgate-{os.getpid()}-{role}" for role in ("server", "0", "1")]
    with ExitStack() as made:
        try:
            for name in names:
                ip("netns", "add", name)
                made.callback(ip, "netns", "delete", name)
            for index, client in enumerate(clients):
                ip("-n", server, "link", "add", f"to{index}", "type", "veth", "peer", "name", "up0", "netns", client)
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"network namespaces cannot be made here: {getattr(error, 'stderr', error)}")
        for index, client in enumerate(clients):
            for name, link, host in ((server, f"to{index}", 1), (client, "up0", 2)):
                ip("-n", name, "address", "add", f"10.0.{index}.{host}/24", "dev", link)
                ip("-n", name, "link", "set", link, "up")
        yield server, clients


def test_ranks_in_network_namespaces_of_their_own(tailgate, network):
    server, clients = network
    with start(
        tailgate, "ip", "netns", "exec", server, tailgate.binary, "sim", "--host", "0.0.0.0", "--port", 0
    ) as sim:
        port, start_at = sim.wait_for_output(r":(\d+)/v1")[1], soon()
        urls = [f"http://10.0.{index}.1:{port}/v1" for index in range(2)]
        first, second = (
            ("-n", 1, "ip", "netns", "exec", client, *bench(tailgate, url, start_at))
            for client, url in zip(clients, urls, strict=True)
        )
        mpirun(tailgate, *first, ":", *second)
    check_merged(tailgate, 2)
    for index, url in enumerate(urls):
        assert read_json(tailgate.cwd / f"run/shard-{index}/run.json")["config"]["url"].startswith(url)
