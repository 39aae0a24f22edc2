"""Private database servers on loopback: Debian's MariaDB and PostgreSQL, and Oracle's MySQL.

::

    with MariaDB() as server:
        url = server.url             # an empty database, for [database] connection
        other = server.fresh()       # another one
        server.kill(); server.start()  # also stop, freeze and thaw; the data and the port stay
"""

import contextlib
import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import sqlalchemy as sa

from tests.support.processes import LOOPBACK, PATIENCE, Process, free_port, wait_until

USER = "billet"
PASSWORD = "not-for-logs"
MYSQL8 = Path(os.environ.get("BILLET_TEST_MYSQL8") or Path(__file__).parents[2] / ".venv-mysql8")
_MYSQL_DUMP_OPTIONS = ["--no-defaults", "--single-transaction", "--hex-blob"]


class Server:
    """``with`` creates and starts it, and afterwards removes it and its files."""

    name: str
    family: str  # whose SQL it speaks: "mysql" or "postgresql"
    dump_command: tuple
    load_command: tuple
    package: str
    driver: str
    account: str  # neither server will run as root
    admin_database: str
    stop_signal: int

    def __init__(self):
        self.port = free_port()
        self.url = None
        self.process = None
        self._numbers = itertools.count(1)

    def __enter__(self):
        try:
            self.create()
            self.start()
            self.url = self.fresh()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        try:
            if self.running:
                self.stop()  # a killed PostgreSQL leaves a shared memory segment behind
        finally:
            self.remove()

    def create(self):
        # Not pytest's directory: the server's account cannot enter that.
        self.directory = Path(tempfile.mkdtemp(prefix=f"billet-{self.name}-"))
        self.data = self.directory / "data"
        setup, serve = self._commands()
        options = {"cwd": self.directory, **self._leave_root()}
        done = subprocess.run(setup, capture_output=True, timeout=PATIENCE, **options)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        self.process = Process(self.name, serve, self.directory, **options)

    def remove(self):
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    @property
    def running(self):
        return self.process is not None and self.process.running

    @property
    def first_node(self):
        return self

    def url_of(self, database):
        return f"{self.driver}://{USER}:{PASSWORD}@{LOOPBACK}:{self.port}/{database}"

    def fresh(self):
        """The URL of a new, empty database."""
        database = f"ledger{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {database}")
        return self.url_of(database)

    def sql(self, statement):
        """Run a statement as the server's administrator, and return any rows."""
        return run_sql(self.url_of(self.admin_database), statement)

    def start(self):
        """Returns once the server answers."""
        self.process.start()
        wait_until(
            lambda: self.sql("SELECT 1"),
            f"{self.name} to answer",
            ignoring=sa.exc.DBAPIError,
            watching=[self.process],
        )

    def stop(self):
        """Shut down cleanly, without waiting for clients to leave."""
        self.thaw()
        self.process.stop(self.stop_signal)

    def kill(self):
        if self.process is None:
            return
        children = self._signal(signal.SIGKILL)
        self.process.kill()
        # PostgreSQL will not start while a process of the last run has its shared memory.
        wait_until(lambda: all(_status(pid)[0] in "ZX" for pid in children), f"{self.name} to end")

    def freeze(self):
        """Stop answering. The kernel still accepts connections and acknowledges data."""
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)

    def _signal(self, number):
        """Signal the server and its children, which PostgreSQL puts in groups of their own."""
        if not self.running:
            return []
        parent = self.process.pid
        os.kill(parent, signal.SIGSTOP)  # so that it starts no more of them
        wait_until(lambda: _status(parent)[0] in "TZX", f"{self.name} to pause", interval=0.005)
        everyone = (int(name) for name in os.listdir("/proc") if name.isdigit())
        children = [pid for pid in everyone if _status(pid)[1] == parent]
        for pid in [*children, parent]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return children

    def _leave_root(self):
        if os.geteuid() != 0:
            return {}
        account = pwd.getpwnam(self.account)
        for path in [self.directory, *self.directory.iterdir()]:
            os.chown(path, account.pw_uid, account.pw_gid)
        return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}

    def _program(self, name, *directories):
        path = os.pathsep.join([*map(str, directories), os.environ.get("PATH", "")])
        found = shutil.which(name, path=path)
        assert found, f"{name} is missing. Install it with: apt-get install {self.package}"
        return found

    def _commands(self):
        """How to make the data directory, and how to serve it."""
        raise NotImplementedError


class MariaDB(Server):
    name = "mariadb"
    family = "mysql"
    dump_command = ("mariadb-dump", *_MYSQL_DUMP_OPTIONS)
    load_command = ("mariadb", "--no-defaults")
    package = "mariadb-server"
    driver = "mysql+pymysql"
    account = "mysql"
    admin_database = "mysql"
    stop_signal = signal.SIGTERM

    def _commands(self):
        grant = self.directory / "grant.sql"
        grant.write_text(f"GRANT ALL ON *.* TO {USER}@'{LOOPBACK}' IDENTIFIED BY '{PASSWORD}';\n")
        common = [
            "--no-defaults",
            f"--datadir={self.data}",
            f"--tmpdir={self.directory}",
            "--skip-name-resolve",
            "--innodb-log-file-size=32M",
        ]
        setup = [self._program("mariadb-install-db"), *common, "--skip-test-db"]
        serve = [
            self._program("mariadbd", "/usr/sbin"),
            *common,
            *self._listening(),
            f"--init-file={grant}",
        ]
        return setup, serve

    def _listening(self):
        return [
            f"--bind-address={LOOPBACK}",
            f"--port={self.port}",
            f"--socket={self.directory}/socket",
            f"--pid-file={self.directory}/pid",
        ]


class MySQL8(MariaDB):
    name = "mysql8"
    dump_command = (MYSQL8 / "bin/mysqldump", *_MYSQL_DUMP_OPTIONS)
    load_command = (MYSQL8 / "bin/mysql", "--no-defaults")

    def _leave_root(self):
        return {}  # Another account may be unable to reach its programs.

    def _commands(self):
        program = MYSQL8 / "bin/mysqld"
        assert program.exists(), f"{program} is missing: `make ledger-mysql8` installs it"
        grant = self.directory / "grant.sql"
        user = f"{USER}@'{LOOPBACK}'"
        grant.write_text(
            f"CREATE USER IF NOT EXISTS {user} IDENTIFIED BY '{PASSWORD}';\n"
            f"GRANT ALL ON *.* TO {user};\n"
        )
        common = [program, "--no-defaults", f"--datadir={self.data}", f"--tmpdir={self.directory}"]
        if os.geteuid() == 0:
            common.append("--user=root")
        serve = [
            *common,
            "--skip-name-resolve",
            "--mysqlx=OFF",  # It would listen on every address.
            "--max-allowed-packet=8M",  # DevStack sets this.
            *self._listening(),
            f"--init-file={grant}",
        ]
        return [*common, "--initialize-insecure"], serve


class PostgreSQL(Server):
    name = "postgresql"
    family = "postgresql"
    dump_command = ("pg_dump", "--clean", "--if-exists")
    load_command = ("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1")
    package = "postgresql"
    driver = "postgresql+psycopg2"
    account = "postgres"
    admin_database = "postgres"
    stop_signal = signal.SIGINT

    def _commands(self):
        password = self.directory / "password"
        password.write_text(PASSWORD)
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        setup = [
            self._program("initdb", *versions),
            f"--pgdata={self.data}",
            f"--username={USER}",
            f"--pwfile={password}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]
        serve = [
            self._program("postgres", *versions),
            *("-D", self.data),
            f"--listen_addresses={LOOPBACK}",
            f"--port={self.port}",
            "--unix_socket_directories=",
            "--dynamic_shared_memory_type=mmap",  # leaves nothing in /dev/shm after kill -9
            "--shared_buffers=32MB",
        ]
        return setup, serve


@contextlib.contextmanager
def connect(url):
    """A plain connection in autocommit mode, which shares no code with the ledger's."""
    engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        if getattr(engine.dialect, "is_mariadb", False):  # In a cluster, see other nodes' writes.
            connection.exec_driver_sql("SET wsrep_sync_wait = IF(@@wsrep_on, 7, 0)")
        yield connection


def run_sql(url, statement, **parameters):
    with connect(url) as connection:
        result = connection.execute(sa.text(statement), parameters)
        return [tuple(row) for row in result] if result.returns_rows else []


def _status(pid):
    """A process's state letter and its parent. One that is gone has the state X."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except (OSError, ValueError):
        return "X", None
    return state, int(parent)
