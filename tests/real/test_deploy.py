"""The files in deploy/, judged by the tools of the systems that they are for."""

import os
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from support import REPOSITORY

from .programs import needed, output_of

DEPLOY = REPOSITORY / "deploy"
MANIFESTS = [path for path in sorted(DEPLOY.glob("*.y*ml")) if "\nkind: " in path.read_text()]


@pytest.mark.parametrize("path", MANIFESTS, ids=lambda path: path.name)
def test_a_manifest_fits_the_schemas_of_kubernetes(path):
    for resource in yaml.safe_load_all(path.read_text()):
        kubernetes_validate.validate(resource, "1.33", strict=True)
        with pytest.raises(kubernetes_validate.ValidationError):
            kubernetes_validate.validate({**resource, "spek": {}}, "1.33", strict=True)


def test_systemd_accepts_the_unit_and_finds_it_confined(binary, tmp_path):
    unit = tmp_path / "tailgate.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("=tailgate serve", f"={binary} serve"))
    verify = [needed("systemd-analyze"), "verify", "--man=no", unit]
    verified = subprocess.run(verify, capture_output=True, text=True, timeout=60, check=True)
    assert unit.name not in verified.stderr  # An unknown key is only a warning.
    output_of("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_actionlint_accepts_the_workflows():
    found = subprocess.run(
        [REPOSITORY / "scripts/program.sh", "actionlint"], capture_output=True, text=True, check=False
    )
    if found.returncode:
        pytest.skip(found.stderr)
    actionlint = Path(found.stdout.strip())
    with_shellcheck = {"PATH": f"{actionlint.parent}:{os.environ['PATH']}"}
    workflows = [DEPLOY / "latency-gate.yml", *REPOSITORY.glob(".github/workflows/*")]
    assert output_of(actionlint, *workflows, env=with_shellcheck) == ""
