"""A real nginx in front of a model server. Its log is a witness of what Tailgate sent, and how."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from support import Process, reserve_port, wait_for

from .servers import CHAT, ModelServer

CONFIG = Template("""
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    client_body_buffer_size 1m; # A body is logged only if it fits in memory.
    log_format witness escape=json
        '{"method":"$request_method","path":"$uri","body":"$request_body","protocol":"$server_protocol",'
        '"tls":"$ssl_protocol","server_name":"$ssl_server_name","connection":$connection,"gzip":"$gzip_ratio",'
        '"resumed":"$ssl_session_reused"}';
    proxy_buffering off;
    access_log access.log witness;
    server {
        listen 127.0.0.1:$PORT $LISTEN;
        ssl_certificate $CERTIFICATES/server.pem;
        ssl_certificate_key $CERTIFICATES/server.key;
        ssl_protocols $TLS;
        $DIRECTIVES
        location / {
            proxy_pass http://127.0.0.1:$UPSTREAM;
            proxy_http_version 1.1;
            proxy_read_timeout 300s;
        }
    }
}
""")


def make_certificates(folder: Path) -> None:
    """authority.pem, and server.pem, which it has signed for the name localhost alone."""

    def issue(name: str, *flags: str) -> None:
        argv = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        argv += ["-days", "2", "-subj", f"/CN=test {name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *flags]
        subprocess.run(argv, cwd=folder, check=True, capture_output=True)

    issue("authority")
    issue("server", "-CA", "authority.pem", "-CAkey", "authority.key", "-addext", "subjectAltName=DNS:localhost")


@dataclass(frozen=True)
class Nginx:
    port: int
    url: str
    log: Path

    def posts(self, at_least: int = 0, path: str = CHAT) -> list[dict[str, Any]]:
        """The POSTs to a path, in the order that they ended. A line is written just after its reply, hence the wait."""

        def read() -> list[dict[str, Any]]:
            entries = [json.loads(line) for line in self.log.read_bytes().split(b"\n")[:-1]]
            posts = [entry for entry in entries if entry["method"] == "POST" and entry["path"] == path]
            return [post | {"body": json.loads(post["body"] or "null")} for post in posts]

        wait_for(lambda: len(read()) >= at_least, f"nginx to log {at_least} requests")
        return read()


@contextmanager
def nginx(
    upstream: ModelServer, folder: Path, certificates: Path, *, listen: str = "", tls: str = "TLSv1.3", more: str = ""
) -> Iterator[Nginx]:
    """`listen` is the rest of that directive, as in "ssl http2"; `more` holds further ones for the server block."""
    port = reserve_port()
    values = {"PORT": port, "LISTEN": listen, "TLS": tls, "DIRECTIVES": more, "UPSTREAM": upstream.port}
    (folder / "nginx.conf").write_text(CONFIG.safe_substitute(values, CERTIFICATES=certificates))
    argv = [shutil.which("nginx") or "/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf"]
    with closing(Process(argv, cwd=folder, env={})) as process:

        def listening() -> bool:
            assert process.running, f"nginx ended\n{process.wait()}"
            # Written once it listens. A trial connection could reach another owner of the port, or itself.
            return (folder / "nginx.pid").exists()

        wait_for(listening, "nginx to listen")
        origin = "https://localhost" if "ssl" in listen else "http://127.0.0.1"
        yield Nginx(port, f"{origin}:{port}/v1", folder / "access.log")
        assert process.running, f"nginx ended during the test\n{process.wait()}"
