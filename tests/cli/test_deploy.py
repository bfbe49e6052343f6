"""What the files in deploy/ tell Tailgate to do. tests/real/test_deploy.py checks them with their own tools."""

import os
import re
import shlex
import subprocess
from contextlib import closing

import pytest
import yaml

from support import REPOSITORY, reserve_port, wait_for
from support.http_client import fetch
from support.workflow import Runner

DEPLOY = REPOSITORY / "deploy"


def port_of(gateway):
    return int(gateway.wait_for_output(r"http://127\.0\.0\.1:(\d+)")[1])


@pytest.mark.parametrize(
    ("rule", "requests", "code", "verdict"),
    [("e2e.p99<=50s", 300, 0, "pass"), ("e2e.p99<=5ms", 40, 3, "fail"), ("e2e.p99<=50s", 40, 4, "inconclusive")],
)
def test_the_workflow_gates_on_p99(binary, tmp_path, rule, requests, code, verdict):
    workflow = yaml.safe_load((DEPLOY / "latency-gate.yml").read_text())
    (tmp_path / "tailgate").symlink_to(binary)
    path = f"{tmp_path}:{os.environ['PATH']}"
    with closing(Runner(workflow, tmp_path, PATH=path, PORT=reserve_port(), RULE=rule, REQUESTS=requests)) as runner:
        results = [runner.run(step) for step in runner.steps if step != "Install Tailgate"]
    assert [result.code for result in results] == [0, code, 0], "\n".join(map(str, results))
    assert re.search(rf"(?im)^\|.*\b{verdict}\b", (tmp_path / "GITHUB_STEP_SUMMARY").read_text())
    assert (tmp_path / "latency/report.html").is_file()


def test_the_deployment_starts_a_gateway_that_answers_its_probes(tailgate, sim):
    config, deployment, _ = yaml.safe_load_all((DEPLOY / "gateway-kubernetes.yml").read_text())
    pod = deployment["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    ((name, text),) = config["data"].items()
    (tailgate.cwd / name).write_text(re.sub(r"http://[^\"]+", sim().url, text))
    arguments = [word.replace(container["volumeMounts"][0]["mountPath"], ".") for word in container["args"]]
    secret = re.findall(r"--from-literal=(\w+)", (REPOSITORY / "docs/deploy.md").read_text())
    keys = {name: ("shop=" if name == "TAILGATE_KEYS" else "") + name * 2 for name in secret}

    tailgate(*arguments, "--check", env=keys, expect=0)
    port = port_of(tailgate.start(*arguments, "--listen", "127.0.0.1:0", env=keys))
    for probe in ("readinessProbe", "livenessProbe"):
        assert fetch(port, container[probe]["httpGet"]["path"]).status == 200

    settings = yaml.safe_load(text)
    assert settings["listen"] == f":{container['ports'][0]['containerPort']}"
    pause_s = int(container["lifecycle"]["preStop"]["exec"]["command"][1])
    assert pod["terminationGracePeriodSeconds"] > pause_s + int(settings["limits"]["drain_timeout"].removesuffix("s"))
    assert container["image"] == tailgate("--version").stdout.strip().replace(" ", ":")


def test_the_unit_reloads_a_good_file_and_refuses_a_bad_one(tailgate, sim):
    unit = (DEPLOY / "tailgate.service").read_text().replace("/etc/tailgate", str(tailgate.cwd))
    (start,), (check, hang_up) = (
        [shlex.split(line) for line in re.findall(rf"(?m)^{key}=(.*)", unit)] for key in ("ExecStart", "ExecReload")
    )
    config = tailgate.cwd / "gateway.yaml"
    config.write_text(f"listen: 127.0.0.1:0\nupstreams: {{a: '{sim().url}'}}\nroutes: {{before: {{targets: [a]}}}}\n")
    gateway = tailgate.start(*start[1:])
    port = port_of(gateway)

    config.write_text(config.read_text().replace("before", "after"))
    tailgate(*check[1:], expect=0)
    subprocess.run(hang_up, env={"MAINPID": str(gateway.pid)}, check=True)
    wait_for(lambda: fetch(port, "/v1/models").json["data"][0]["id"] == "after" or None, "the new route")

    config.write_text("rotes: {}\n")
    tailgate(*check[1:], expect=2)
    assert gateway.stop().code == 0
