"""Real PostgreSQL, Redis, PgBouncer, nginx and SeaweedFS on free loopback ports."""

import itertools
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import redis

#: Both servers ask for it, so that tests can look for it in logs and errors.
PASSWORD = "s3cret-for-tests"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, timeout=60.0, errors=()):
    """Return the first true value of `condition()`, taking `errors` for "not yet"."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(*errors):
            if value := condition():
                return value
        time.sleep(0.03)
    raise TimeoutError(f"Waited {timeout} s for {what}.")


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def postgres_program(name):
    """The path of a PostgreSQL program, or None. Debian keeps the server's off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(found[-1]) if found else shutil.which(name)


def system_program(name):
    """The path of a program that Debian keeps off an ordinary user's PATH, or None."""
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")


def weed_program():
    """The path of SeaweedFS's program, on the PATH or where .ci/run installs it, or None."""
    installed = Path(__file__).parents[2] / ".tools" / "seaweedfs" / "bin"
    return shutil.which("weed") or shutil.which("weed", path=installed)


class Process:
    """A command that can be started, killed, frozen and started again, with its output in `log`."""

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = [str(part) for part in command], log, options
        self.popen = None

    def start(self):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.options
            )
        return self

    @property
    def alive(self):
        return self.popen is not None and self.popen.poll() is None

    def children(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def output(self):
        return self.log.read_text()

    def wait_for(self, condition, errors=()):
        def ready():
            if not self.alive:
                raise RuntimeError(f"{self.command} ended:\n{self.output()[-4000:]}")
            return condition()

        return wait_until(ready, f"{self.command} (see {self.log})", timeout=120, errors=errors)

    def stop(self, how=signal.SIGTERM):
        """Send the signal, wait for the end and return the exit status."""
        if self.alive:
            self.popen.send_signal(how)
            self.thaw()
            self.popen.wait(60)
        return self.popen and self.popen.returncode

    def kill(self):
        self.stop(signal.SIGKILL)

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)


class Server(Process):
    """A server with a folder of its own, which lasts for a `with` block."""

    def __init__(self):
        # Not under pytest's folder, which only its owner can enter.
        self.folder = Path(tempfile.mkdtemp(prefix="jointfit-"))
        self.port = free_port()

    def unprivileged(self):
        """Options for a program that refuses to run as root."""
        if os.geteuid() != 0:
            return {"cwd": self.folder}
        nobody = pwd.getpwnam("nobody")
        os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        return {
            "cwd": self.folder,
            "user": nobody.pw_uid,
            "group": nobody.pw_gid,
            "extra_groups": [],
        }

    def start(self):
        return super().start().wait()

    def wait(self):
        def accepts():
            with socket.create_connection(("127.0.0.1", self.port)):
                return True

        self.wait_for(accepts, errors=[ConnectionError])
        return self

    def crash(self):
        self.kill()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)


class Postgres(Server):
    def __init__(self):
        super().__init__()
        options = self.unprivileged()
        (self.folder / "password").write_text(PASSWORD)
        initdb = "-D data -U jointfit --pwfile=password -A md5 -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [postgres_program("initdb"), *initdb.split()],
            check=True,
            capture_output=True,
            **options,
        )
        # fsync guards against losing power, which no test does.
        flags = f"-D data -h 127.0.0.1 -p {self.port} --unix_socket_directories= --fsync=off"
        command = [postgres_program("postgres"), *flags.split()]
        Process.__init__(self, command, self.folder / "log", **options)

    def url(self, database="postgres"):
        return f"postgresql://jointfit:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def wait(self):
        self.wait_for(lambda: self.execute("SELECT 1"), errors=[psycopg.OperationalError])
        return self

    def crash(self):
        """Stop with no checkpoint, so that the next start has to recover."""
        self.stop(signal.SIGQUIT)

    def freeze(self):
        """With the processes that serve its connections."""
        super().freeze()
        self._signal_children(signal.SIGSTOP)

    def thaw(self):
        self._signal_children(signal.SIGCONT)
        super().thaw()

    def _signal_children(self, number):
        with suppress(psutil.NoSuchProcess):
            for child in self.children():
                with suppress(psutil.NoSuchProcess):
                    child.send_signal(number)

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            return connection.execute(statement).statusmessage

    def create_database(self, options=""):
        """Return the URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def restore(self, dump):
        """Return the URL of a new database that holds what `pg_dump --format=custom` wrote."""
        url = self.create_database()
        restore = [postgres_program("pg_restore"), "--no-owner", "--single-transaction", "--dbname"]
        subprocess.run([*restore, url], input=dump, check=True)
        return url


class Redis(Server):
    def __init__(self):
        super().__init__()
        flags = f"--bind 127.0.0.1 --port {self.port} --requirepass {PASSWORD} --databases 256"
        command = ["redis-server", *flags.split(), "--save", ""]
        Process.__init__(self, command, self.folder / "log", cwd=self.folder)
        self._numbers = itertools.count(1)

    def url(self, database=0):
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """Return the URL of a database that nobody has used."""
        return self.url(next(self._numbers))

    def wait(self):
        self.wait_for(lambda: self.execute("PING"), errors=[redis.ConnectionError])
        return self

    def execute(self, *command, url=None):
        with redis.Redis.from_url(url or self.url()) as client:
            return client.execute_command(*command)


class PgBouncer(Server):
    """In transaction mode, with so few server connections that clients must share them."""

    def __init__(self, postgres):
        super().__init__()
        self._behind = postgres.port
        (self.folder / "users").write_text(f'"jointfit" "{PASSWORD}"')
        (self.folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = md5\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        command = [system_program("pgbouncer"), "ini"]
        Process.__init__(self, command, self.folder / "log", **self.unprivileged())

    def through(self, url):
        return url.replace(f":{self._behind}/", f":{self.port}/")


class Nginx(Server):
    """`upstreams` and `locations` go into its `http` block and its one `server` block."""

    def __init__(self, upstreams, locations):
        super().__init__()
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (self.folder / "conf").write_text(
            "daemon off; master_process off; pid pid; events {}"
            f"http {{ access_log off; {folders} {upstreams}"
            f"server {{ listen 127.0.0.1:{self.port}; {locations} }} }}"
        )
        command = [system_program("nginx"), "-p", self.folder, "-c", "conf", "-e", "stderr"]
        Process.__init__(self, command, self.folder / "log", **self.unprivileged())
        self.url = f"http://127.0.0.1:{self.port}"


class SeaweedFs(Server):
    """An S3-compatible object store."""

    def __init__(self):
        super().__init__()
        key = {"accessKey": "jointfit", "secretKey": PASSWORD}
        user = {"name": "jointfit", "credentials": [key], "actions": ["Admin"]}
        (self.folder / "users").write_text(json.dumps({"identities": [user]}))
        flags = (
            "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none "
            "-master.volumeSizeLimitMB=16 -volume.max=100 -volume.minFreeSpace=0 "
            "-filer.localSocket=filer.sock -s3 -s3.config=users -s3.localSocket=s3.sock "
            f"-s3.port={self.port} -s3.port.iceberg=0"
        )
        parts = "master", "volume", "filer", "s3"
        self._grpc = {part: free_port() for part in parts}
        command = [weed_program(), "server", *flags.split()]
        command += [f"-{part}.port={free_port()}" for part in parts[:3]]
        command += [f"-{part}.port.grpc={port}" for part, port in self._grpc.items()]
        Process.__init__(self, command, self.folder / "log", cwd=self.folder)
        #: With these, an S3 client asks no other host, and reads none of the user's settings.
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "jointfit",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
        }

    def crash(self):
        super().crash()
        for part, port in self._grpc.items():  # No flag moves these into its folder.
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)
