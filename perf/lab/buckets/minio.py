"""Real MinIO servers, each with one bucket on a tmpfs of its own."""

import http.client
import json
import re
import ssl
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..filesystems import Room, fresh
from ..options import S3_PROGRAMS, S3_VARIABLE, Options
from ..processes import Background, LabError, run
from ..sandbox import SCRATCH, TARGET, End

BUCKET = "data"
REGION = "us-east-1"
USER, PASSWORD = "lab-user", "lab-password"
CERTIFICATE = SCRATCH / "certificates/public.crt"
# For every client. Nothing may look for other credentials, or for updates.
ENVIRONMENT = (f"AWS_ACCESS_KEY_ID={USER}", f"AWS_SECRET_ACCESS_KEY={PASSWORD}",
               f"AWS_REGION={REGION}", "AWS_EC2_METADATA_DISABLED=true", "MC_UPDATE=off",
               f"MC_REGION={REGION}", f"SSL_CERT_FILE={CERTIFICATE}")
_SETTINGS = (
    f"MINIO_ROOT_USER={USER}", f"MINIO_ROOT_PASSWORD={PASSWORD}", "MINIO_UPDATE=off",
    "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off", "MINIO_SCANNER_SPEED=slowest",
    "MINIO_PROMETHEUS_AUTH_TYPE=public",
    # Its own fixed sizes would limit each connection on a long link.
    "MINIO_SEND_BUF_SIZE=0", "MINIO_RECV_BUF_SIZE=0")
_FIRST_PORT = 9000


def s3_program(name: str) -> Path:
    path = S3_PROGRAMS / name
    if not path.is_file():
        raise LabError(f"{path} is missing; run `deploy/bootstrap perf`, or name a folder in "
                       f"{S3_VARIABLE}")
    return path


def count_requests(metrics: str) -> Counter[str]:
    """By the name of the operation."""
    lines = re.findall(r'^minio_api_requests_total\{.*\bname="(\w+)".*\} (\S+)$', metrics, re.M)
    return Counter({name: round(float(count)) for name, count in lines})


@dataclass(frozen=True)
class Server:
    name: str  # Its alias for mc and rclone.
    end: End
    port: int
    has_tls: bool
    root: Path
    process: Background

    @property
    def endpoint(self) -> str:
        return f"http{'s' if self.has_tls else ''}://{self.end.address}:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.endpoint}/{BUCKET}"

    @property
    def login(self) -> str:
        return self.endpoint.replace("://", f"://{USER}:{PASSWORD}@")

    @property
    def bucket(self) -> str:
        """As mc names it."""
        return f"{self.name}/{BUCKET}"

    def starts(self) -> int:
        return self.process.output().count("API:")

    def connect(self) -> http.client.HTTPConnection:
        if not self.has_tls:
            return http.client.HTTPConnection(self.end.address, self.port)
        return http.client.HTTPSConnection(self.end.address, self.port,
                                           context=ssl.create_default_context(cafile=CERTIFICATE))

    def requests(self) -> Counter[str]:
        """Those that it has answered."""
        connection = self.connect()
        try:
            connection.request("GET", "/minio/metrics/v3/api/requests")
            return count_requests(connection.getresponse().read().decode())
        finally:
            connection.close()

    def holds(self, key: str) -> bool:
        """Costs the server nothing. It publishes an object by renaming this file into place."""
        return Path(f"{self.root}/{BUCKET}/{key}/xl.meta").exists()


def mc_command(servers: Sequence[Server], *arguments: str) -> list[str | Path]:
    return ["env", *ENVIRONMENT, *(f"MC_HOST_{each.name}={each.login}" for each in servers),
            s3_program("mc"), *arguments]


def mc(server: Server, *arguments: str) -> str:
    """Runs at the server's own end."""
    return run(*server.end.enter, *mc_command([server], *arguments))


def list_keys(server: Server) -> list[str]:
    """Without those that are a replica's own."""
    lines = mc(server, "ls", "--recursive", "--json", server.bucket).splitlines()
    keys = (json.loads(line)["key"] for line in lines)
    return [key for key in keys if not key.startswith(".spate/")]


def _make_certificate() -> None:
    CERTIFICATE.parent.mkdir()
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=lab", "-addext", f"subjectAltName=IP:{TARGET.address}", "-out", CERTIFICATE,
        "-keyout", CERTIFICATE.with_name("private.key"))


@contextmanager
def _started(options: Options, end: End, number: int, has_tls: bool,
             settings: Sequence[str]) -> Iterator[Server]:
    name, port = f"{'target' if end is TARGET else 'source'}{number}", _FIRST_PORT + number
    if not CERTIFICATE.exists():
        _make_certificate()
    certificates = CERTIFICATE.parent if has_tls else SCRATCH / "no-certificates"
    with (fresh("tmpfs", Room(), options.disk) as root,
          Background([*end.enter, "env", *ENVIRONMENT, *_SETTINGS, *settings,
                      s3_program("minio"), "server", "--address", f"{end.address}:{port}",
                      "--certs-dir", certificates, root]) as process):
        try:
            yield Server(name, end, port, has_tls, root, process)
        finally:
            process.kill()  # It would wait for its clients' idle connections.


@contextmanager
def serving(options: Options, end: End, numbers: range, has_tls: bool = False,
            settings: Sequence[str] = ()) -> Iterator[list[Server]]:
    """Servers with an empty bucket each. Those at one end need different numbers."""
    with ExitStack() as stack:
        servers = [stack.enter_context(_started(options, end, number, has_tls, settings))
                   for number in numbers]
        for server in servers:
            server.process.wait_until(lambda: server.starts() > 0, "MinIO to start")
            mc(server, "mb", server.bucket)
        yield servers
