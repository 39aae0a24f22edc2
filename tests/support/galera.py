"""A Galera cluster of two MariaDB nodes on loopback, both written to.

``Galera`` is used as a server of ``tests.support.databases`` is. Its URLs lead to a balancer, which
gives each new connection to the next node. ``nodes`` can be reached, stopped and started singly.
"""

import contextlib
import itertools
import re
import select
import socket
import subprocess
import threading
from pathlib import Path

from tests.support.databases import MariaDB, Server
from tests.support.processes import LOOPBACK, PATIENCE, free_port, wait_until

PROVIDER = Path("/usr/lib/galera/libgalera_smm.so")


class Node(MariaDB):
    """A node with the greater ``weight`` goes on serving when the other is lost."""

    def __init__(self, weight):
        super().__init__()
        self.group_address = f"{LOOPBACK}:{free_port()}"
        self.peer = None
        self._weight = weight

    def start(self):
        """Join the peer, or found the cluster if the peer is not running."""
        founding = not self.peer.running
        options = [f"--wsrep-cluster-address=gcomm://{'' if founding else self.peer.group_address}"]
        if (state := self.data / "grastate.dat").exists():
            options.append(f"--wsrep-start-position={':'.join(map(str, self.position()))}")
            if founding:
                state.write_text(state.read_text().replace("bootstrap: 0", "bootstrap: 1"))
        self.process.command = [*self._serve, *options]
        super().start()
        wait_until(self.is_synced, "the node to be in step", watching=[self.process])

    def is_synced(self):
        return self.status("wsrep_local_state_comment") == "Synced"

    def status(self, name):
        return self.sql(f"SHOW GLOBAL STATUS LIKE '{name}'")[0][1]

    def position(self):
        """The cluster's id and the last write that this stopped node has."""
        state = (self.data / "grastate.dat").read_text()
        if found := re.search(r"uuid: +(\S+)\nseqno: +(\d+)", state):
            return found[1], int(found[2])
        command = [*self._serve, "--wsrep-cluster-address=gcomm://", "--wsrep-recover"]
        options = {"cwd": self.directory, **self._leave_root()}
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
        found = re.search(r"Recovered position: ([\w-]+):(-?\d+)", done.stderr)
        assert found, done.stderr
        return found[1], int(found[2])

    def _commands(self):
        assert PROVIDER.exists(), "Galera is missing. Install it with: apt-get install galera-4"
        setup, serve = super()._commands()
        provider_options = [
            f"gmcast.listen_addr=tcp://{self.group_address}",
            f"ist.recv_addr={LOOPBACK}:{free_port()}",
            f"pc.weight={self._weight}",
            "pc.recovery=false",
            "gcache.size=32M",
        ]
        self._serve = [
            *serve,
            "--binlog-format=ROW",
            "--innodb-autoinc-lock-mode=2",
            "--wsrep-on=ON",
            f"--wsrep-provider={PROVIDER}",
            f"--wsrep-provider-options={';'.join(provider_options)}",
            f"--wsrep-node-address={self.group_address}",
            f"--wsrep-sst-receive-address={LOOPBACK}:{free_port()}",
        ]
        return setup, self._serve


class Galera(Server):
    name = "galera"
    family = MariaDB.family
    driver = MariaDB.driver
    admin_database = MariaDB.admin_database
    dump_command = MariaDB.dump_command
    load_command = MariaDB.load_command

    def __enter__(self):
        first, second = self.nodes = [Node(weight=2), Node(weight=1)]
        first.peer, second.peer = second, first
        with contextlib.ExitStack() as stack:
            for node in self.nodes:
                stack.callback(node.remove)
                node.create()
                node.start()
            self._balancer = stack.enter_context(Balancer(self.port, self.nodes))
            self.url = self.fresh()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.kill()
        self._cleanup.close()

    @property
    def first_node(self):
        return self.nodes[0]

    @property
    def running(self):
        return any(node.running for node in self.nodes)

    def start(self):
        """Found the cluster again on the node that has the most writes, as an operator would."""
        for node in sorted(self.nodes, key=Node.position, reverse=True):
            node.start()

    def stop(self):
        for node in reversed(self.nodes):
            node.stop()

    def kill(self):
        self.freeze()  # Otherwise one node would outlive the other by a moment.
        for node in self.nodes:
            node.kill()

    def freeze(self):
        for node in self.nodes:
            node.freeze()

    def thaw(self):
        for node in self.nodes:
            node.thaw()


class Balancer:
    """Relays each connection to the next node that accepts it."""

    def __init__(self, port, nodes):
        self._listener = socket.create_server((LOOPBACK, port))
        self._orders = itertools.cycle([nodes, nodes[::-1]])

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                arguments = [self._listener.accept()[0], next(self._orders)]
                threading.Thread(target=self._relay, args=arguments, daemon=True).start()

    def _relay(self, client, nodes):
        with contextlib.suppress(OSError), client:
            for node in nodes:
                with socket.socket() as server:
                    if server.connect_ex((LOOPBACK, node.port)) == 0:
                        _copy_both_ways(client, server)
                        return


def _copy_both_ways(client, server):
    for end in (client, server):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while True:
        for source in select.select([client, server], [], [])[0]:
            if not (data := source.recv(65536)):
                return
            (server if source is client else client).sendall(data)
