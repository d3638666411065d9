"""Real S3 servers on loopback. SPATE_S3_PROGRAMS names the folder that holds their programs."""

import contextlib
import functools
import http.client
import itertools
import json
import os
import secrets
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from support.buckets import Bucket
from support.credentials import KEYS, is_inherited
from support.site import ENVIRONMENT, launch
from support.system import DEADLINE, PORT_BLOCKS, run, until

PROGRAMS = Path(os.environ.get("SPATE_S3_PROGRAMS", Path(__file__).parents[3] / "build/s3/bin"))
BOTO_LOCK = threading.Lock()  # a session is not safe on several threads


def program(name):
    if not (PROGRAMS / name).exists():
        pytest.skip(f"needs {name}, which deploy/s3-programs installs")
    return PROGRAMS / name


@functools.cache
def boto_session():
    import boto3  # not at the top: it takes a quarter of a second, and most tests do without
    for name in [name for name in os.environ if not is_inherited(name)]:
        del os.environ[name]
    os.environ.update({name: ENVIRONMENT[name] for name in ENVIRONMENT if name.startswith("AWS_")})
    return boto3.session.Session()


def drop_expectation(request, **_):
    request.headers.pop("Expect", None)


class Server:
    """It uses a block of ports from `port` on, and keeps everything in `folder`.

    `name` is also its profile in each Site's credentials, and `client` is boto3's.
    """

    name = None
    program = None
    region = "us-east-1"
    ca = None

    def __init__(self, folder, port):
        self.folder = folder
        self.port = port
        self.key, self.secret = KEYS[self.name]
        self.environment = {}
        self.process = None
        self._numbers = itertools.count(1)

    @property
    def endpoint(self):
        return f"{'https' if self.ca else 'http'}://127.0.0.1:{self.port}"

    @functools.cached_property
    def client(self):
        return self.new_client(self.endpoint)

    def new_client(self, endpoint):
        with BOTO_LOCK:
            from botocore.config import Config
            config = Config(signature_version="s3v4", s3={"addressing_style": "path"},
                            read_timeout=DEADLINE, retries={"max_attempts": 1})
            client = boto_session().client(
                "s3", endpoint_url=endpoint, region_name=self.region, config=config,
                aws_access_key_id=self.key, aws_secret_access_key=self.secret,
                verify=self.ca and str(self.ca))
        # After an empty PUT with this header, boto3 misreads the next reply and waits for ever.
        client.meta.events.register("before-send.s3", drop_expectation)
        return client

    def options(self, via=None):
        """For `store add`. `via` is a Proxy."""
        return ["--endpoint", (via or self).endpoint, "--region", self.region,
                "--profile", self.name, *(["--ca", str(self.ca)] if self.ca else [])]

    def bucket(self, lab, prefix=""):
        """A new bucket, which goes with the lab. Its keys are those below `prefix`."""
        bucket = Bucket(self, f"test-{secrets.token_hex(4)}-{next(self._numbers)}", prefix)
        self.client.create_bucket(Bucket=bucket.name)
        if not self.process:
            lab.at_end(self.remove_bucket, bucket.name)
        return bucket

    def remove_bucket(self, name):
        """Only to free memory, so a bucket that is gone or will not go is no failure."""
        with contextlib.suppress(self.client.exceptions.ClientError):
            self._empty(Bucket(self, name))
            self.client.delete_bucket(Bucket=name)

    def _empty(self, bucket):
        bucket.clear()

    def start(self):
        command = [program(self.program), *self._configure()]
        with (self.folder / "log").open("ab") as log:
            self.process = launch(command, {"HOME": str(self.folder), **self.environment},
                                  stdout=log, stderr=log, cwd=self.folder)
        self._until(self._listens)
        self._set_up()
        self._until(self._serves)

    def _until(self, condition):
        def holds():
            assert self.process.poll() is None, f"{self.name} died: {self.log()[-2000:]}"
            return condition()

        until(holds, f"{self.name} to start", longest_pause=0.1)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _set_up(self):
        pass

    def _serves(self):
        with contextlib.suppress(Exception):
            with contextlib.suppress(self.client.exceptions.BucketAlreadyOwnedByYou,
                                     self.client.exceptions.BucketAlreadyExists):
                self.client.create_bucket(Bucket="ready")
            return self.client.put_object(Bucket="ready", Key="ready", Body=bytes(4096))

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @contextlib.contextmanager
    def stopped(self):
        """Only for a server of the test's own."""
        assert self.process
        self.kill()
        yield
        self.start()

    def log(self):
        return (self.folder / "log").read_text(errors="replace")


class Minio(Server):
    """With `tls`, its certificate is for 127.0.0.1 and localhost, from the authority in `ca`."""

    name = "minio"
    program = "minio"

    def __init__(self, folder, port, *, tls=False, region=None, environment=(), listen="127.0.0.1"):
        super().__init__(folder, port)
        self._listen = listen
        self.environment = {
            "MINIO_ROOT_USER": self.key, "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off",
            "MINIO_SCANNER_SPEED": "slowest", "MINIO_API_ODIRECT": "off",
            "MINIO_CI_CD": "on",  # or it sets gigabytes aside for buffers
            "MINIO_API_REQUESTS_MAX": "4096", "GOGC": "200",
            **dict(environment)}
        if region:
            self.region = self.environment["MINIO_SITE_REGION"] = region
        if tls:
            self._make_certificate()

    def _make_certificate(self):
        new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
               "-nodes", "-days", "2"]
        self.ca, ca_key, certs = (self.folder / name for name in ("ca.pem", "ca.key", "certs"))
        certs.mkdir()
        run(*new, "-subj", "/CN=Test authority", "-keyout", ca_key, "-out", self.ca)
        run(*new, "-subj", "/CN=localhost", "-CA", self.ca, "-CAkey", ca_key,
            "-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost",
            "-addext", "basicConstraints=CA:FALSE",
            "-keyout", certs / "private.key", "-out", certs / "public.crt")

    def _configure(self):
        return ["server", "--quiet", "--address", f"{self._listen}:{self.port}",
                "--certs-dir", self.folder / "certs", self.folder / "data"]


class Seaweed(Server):
    name = "seaweed"
    program = "weed"

    def _configure(self):
        (self.folder / "s3.json").write_text(json.dumps({"identities": [{
            "name": "test", "actions": ["Admin", "Read", "Write", "List", "Tagging"],
            "credentials": [{"accessKey": self.key, "secretKey": self.secret}]}]}))
        self.environment = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        ports = [f"-{part}.port{kind}={self.port + number}" for number, (part, kind) in enumerate(
            itertools.product(["s3", "master", "volume", "filer"], ["", ".grpc"]))]
        return ["-logtostderr", "server", "-s3", f"-dir={self.folder}", "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1", *ports, "-s3.port.iceberg=0", "-s3.config=s3.json",
                "-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=4096",
                "-volume.max=100", "-volume.minFreeSpace=0",
                "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]

    def _set_up(self):
        """All buckets share a volume. Making one for each would take 0.2 s."""
        rules = {"locations": [{"locationPrefix": "/buckets/", "collection": "all"}]}
        filer = http.client.HTTPConnection("127.0.0.1", self.port + 6, timeout=DEADLINE)
        with contextlib.closing(filer):
            filer.request("PUT", "/etc/seaweedfs/filer.conf", json.dumps(rules))
            assert filer.getresponse().status == 201

    def _serves(self):
        """It takes one write, and then holds all others until it is 15 s old."""
        return super()._serves() and super()._serves()

    def kill(self):
        super().kill()
        for port in range(self.port, self.port + PORT_BLOCKS.step):
            for path in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                path.unlink()

    def _empty(self, bucket):
        """It removes a bucket with all that is in it."""


class Garage(Server):
    name = "garage"
    program = "garage"
    region = "garage"

    def _configure(self):
        (self.folder / "garage.toml").write_text(f"""
            metadata_dir = "{self.folder}/meta"
            data_dir = "{self.folder}/data"
            db_engine = "lmdb"
            lmdb_map_size = "4G"
            replication_factor = 1
            compression_level = "none"
            disable_scrub = true
            rpc_bind_addr = "127.0.0.1:{self.port + 1}"
            rpc_public_addr = "127.0.0.1:{self.port + 1}"
            rpc_secret = "{secrets.token_hex(32)}"
            [s3_api]
            s3_region = "{self.region}"
            api_bind_addr = "127.0.0.1:{self.port}"
            """)
        self.environment = {"RUST_LOG": "warn"}
        return ["-c", "garage.toml", "server"]

    def _garage(self, *arguments, check=True):
        result = subprocess.run([program("garage"), "-c", self.folder / "garage.toml", *arguments],
                                capture_output=True, text=True, timeout=DEADLINE)
        assert not check or result.returncode == 0, result.stderr
        return result.returncode == 0 and result.stdout

    def _set_up(self):
        self._until(lambda: self._garage("status", check=False))
        node = self._garage("node", "id", "--quiet").split("@")[0]
        self._garage("layout", "assign", "--zone", "test", "--capacity", "100G", node)
        self._garage("layout", "apply", "--version", "1")
        self._garage("key", "import", "--yes", "-n", "test", self.key, self.secret)
        self._garage("key", "allow", "--create-bucket", self.key)


KINDS = {kind.name: kind for kind in (Minio, Seaweed, Garage)}
