"""The gateway and its peers, each as one thread on the client's core, in front of one upstream and with no log."""

import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from machine import system_program
from rig import Rig, pinned
from servers import Server, announcing, free_port, listening

# Given the upstream's port, the streams to expect and a scratch folder.
Proxy = Callable[[Rig, int, int, Path], AbstractContextManager[Server]]

NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{ worker_connections {connections}; }}
http {{
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    access_log off;
    client_body_buffer_size 64k;
    keepalive_requests 1000000;
    upstream model {{
        server 127.0.0.1:{upstream};
        keepalive {streams};
        keepalive_requests 1000000;
    }}
    server {{
        listen 127.0.0.1:{port} backlog=65535;
        location / {{
            proxy_pass http://model;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_buffering off;
        }}
    }}
}}
"""

HAPROXY_CONFIG = """
global
    nbthread 1
    maxconn {connections}
defaults
    mode http
    option http-no-delay
    timeout connect 60s
    timeout client 60s
    timeout server 60s
listen model
    bind 127.0.0.1:{port} backlog 65535
    http-reuse always
    server model 127.0.0.1:{upstream}
"""

# Production mode, and nothing fetched at the start.
LITELLM_VARIABLES = {"LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def gateway(
    rig: Rig,
    upstream: int,
    _streams: int,
    scratch: Path,
    variables: Mapping[str, str] | None = None,
    **settings: object,
) -> AbstractContextManager[Server]:
    """It renames the model and keeps a provider's key out of the replies, which nginx and HAProxy do not have to do."""
    config = {
        "listen": "127.0.0.1:0",
        "threads": 1,
        "upstreams": {"model": {"url": f"http://127.0.0.1:{upstream}/v1", "api_key_env": "PROVIDER_KEY"}},
        "routes": {"asked": {"targets": [{"upstream": "model", "model": "served"}], "deadline": "60s"}},
        **settings,
    }
    file = scratch / "gateway.yaml"
    file.write_text(json.dumps(config))
    return announcing(pinned(rig.client_core, rig.program("tailgate"), "serve", "--config", file), variables)


def nginx(rig: Rig, upstream: int, streams: int, scratch: Path) -> AbstractContextManager[Server]:
    port = free_port()
    # With under a sixteenth of its connections free, nginx closes idle ones.
    values = {"port": port, "upstream": upstream, "streams": streams, "connections": streams * 22 // 10 + 64}
    (scratch / "nginx.conf").write_text(NGINX_CONFIG.format(**values))
    return listening(pinned(rig.client_core, system_program("nginx"), "-p", scratch, "-c", "nginx.conf"), port)


def haproxy(rig: Rig, upstream: int, streams: int, scratch: Path) -> AbstractContextManager[Server]:
    port, file = free_port(), scratch / "haproxy.cfg"
    file.write_text(HAPROXY_CONFIG.format(port=port, upstream=upstream, connections=streams + 64))
    return listening(pinned(rig.client_core, system_program("haproxy"), "-db", "-f", file), port)


def litellm(program: str, rig: Rig, upstream: int, _streams: int, scratch: Path) -> AbstractContextManager[Server]:
    """With no database, callers' keys or callbacks."""
    port, file = free_port(), scratch / "litellm.yaml"
    url = f"http://127.0.0.1:{upstream}/v1"
    target = {"model": "openai/served", "api_base": url, "api_key": "os.environ/PROVIDER_KEY"}
    config = {
        "model_list": [{"model_name": "asked", "litellm_params": target}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {
            "disable_spend_logs": True,
            "disable_error_logs": True,
            # It listens on loopback before a made-up model. Checking a key would cost it time that the others save.
            "dangerously_permit_weak_or_unset_master_key": True,
        },
    }
    file.write_text(json.dumps(config))
    flags = ("--config", file, "--host", "127.0.0.1", "--port", port, "--num_workers", 1)
    return listening(pinned(rig.client_core, program, *flags), port, {**LITELLM_VARIABLES, "HOME": str(scratch)})
