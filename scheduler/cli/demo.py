"""``billet demo``: a tour of real commands against a small cloud in a temporary directory."""

import contextlib
import io
import os
import shlex
import shutil
import signal
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path
from typing import Any

from scheduler.cli import arguments, base, main
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model.errors import BadInput, BilletError

_GB = 2**30
_HOSTS = 17  # The sample has 12 nodes, 3 SAN pools and 2 directories.

_CONFIG = """
[DEFAULT]
transport_url = {url}
host = demo
report_interval = 1
enabled_backends = san, local

[san]
volume_driver = static
stats_file = pools.yaml

[local]
volume_driver = filesystem
directories = disk-1, disk-2

[baremetal]
nodes_file = nodes.csv
"""


@contextlib.contextmanager
def _in_temporary_directory() -> Iterator[None]:
    previous = os.getcwd()
    with tempfile.TemporaryDirectory(prefix="billet-") as name:
        os.chdir(name)
        try:
            yield
        finally:
            os.chdir(previous)


class Demo(base.Command):
    """Run a scheduler and both agents in this process, and show what they do. Needs no broker."""

    progress_text = "Starting a scheduler and two agents"

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument(
            "--web", action="store_true", help="serve the web page on loopback, until Ctrl-C"
        )
        parser.add_argument(
            "--port", type=arguments.natural, help="the page's port (default: 9787; 0 for any)"
        )

    def take_action(self, args: Args) -> list[dict[str, Any]]:
        from scheduler.cli import embedded
        from scheduler.rpc.transport import EMBEDDED_URL

        if args.port is not None and not (args.web and args.port < 2**16):
            raise BadInput("--port goes with --web, and is at most 65535")
        self._sections: list[dict[str, Any]] = []
        with _in_temporary_directory():
            for sample in resources.files("scheduler.cli").joinpath("sample").iterdir():
                Path(sample.name).write_bytes(sample.read_bytes())
            for directory in ("disk-1", "disk-2"):
                Path(directory).mkdir()
            Path("demo.conf").write_text(_CONFIG.format(url=EMBEDDED_URL))
            self._deployment = embedded.Deployment(Path("demo.conf").absolute())
            with self._deployment.running(_HOSTS) as self._client:
                self._show_fleet()
                self._show_volumes()
                self._show_drain()
                self._show_racks()
                if args.web:
                    self._serve(args.port)
                    return []
        return self._sections

    def present(self, sections: list[dict[str, Any]], args: Args) -> Iterator[Block]:
        if args.web:
            return
        if args.format == "value":
            yield Table(["command"], [[c["command"]] for s in sections for c in s["commands"]])
        for number, section in enumerate(sections, 1):
            yield from [f"{number}. {section['title']}", ""]
            for command in section["commands"]:
                yield f"   $ {command['command']}"
                yield from (f"   {line}".rstrip() for line in command["output"].splitlines())
                if command["output"]:
                    yield ""
        yield "Those were the real daemon and agents. 'billet --help' lists every command."

    def _serve(self, port: int | None) -> None:
        from scheduler.cli import demo_web

        def announce(url: str) -> None:
            self.progress.stop()
            print(f"The demo's fleet is at {url} until Ctrl-C.", file=self.app.stdout, flush=True)

        demo_web.add_incidents(self._client)
        demo_web.serve(self._deployment, port, announce)

    def _show_fleet(self) -> None:
        self._begin_section("Agents report 12 nodes, 3 SAN pools and 2 real directories.")
        self._run("topology apply racks.csv", show=False)
        self._run("host list --kind volume -c name -c state -c free -c aggregates")

    def _show_volumes(self) -> None:
        from scheduler.cli.embedded import wait_until

        wanted = "select --volume 1 --spec storage_protocol=NFS --consumer logs --consumer cache"
        if shutil.disk_usage(".").free < 3 * _GB:
            self._begin_section(
                "Volumes go to the directories only if TMPDIR has room, and it has little."
            )
            self._run(wanted.replace("select", "explain"))
        else:
            self._begin_section(
                "Volumes go to the directories. Once a report lists them, they are final."
            )
            self._run(wanted)
            for claim in self._client.get_claims():
                directory = Path(claim["host"].partition("#")[2])
                with (directory / f"volume-{claim['consumer']}").open("wb") as volume:
                    volume.truncate(_GB)  # The file is sparse, like those of Cinder's NFS driver.
            wait_until(lambda: not self._client.get_claims(state="held"), "the volumes' report")
            self._run("claim list -c consumer -c state -c resources")

        self._begin_section("A refusal says why.")
        self._run("select --volume 900 --spec storage_protocol=FC", expect=main.REFUSED)

    def _show_drain(self) -> None:
        from scheduler.cli.embedded import wait_until

        def confirm_once_held() -> None:
            """This stands for the volumes' owner, which would copy them first."""
            wait_until(
                lambda: bool(self._client.get_claims(consumers=volumes)[0]["moving_to"]),
                "the moves",
            )
            self._client.confirm_claims(volumes)

        self._begin_section("A rack is drained. The two volumes of a group leave it together.")
        volumes = ["mail-data", "mail-index"]
        self._run("group create mail --policy aggregate-affinity --level rack", show=False)
        ids = " ".join(f"--consumer {name}" for name in volumes)
        self._run(f"select --volume 50 --group mail --force-host demo@san#fc-3 {ids}", show=False)
        self._run(f"claim confirm {' '.join(volumes)}", show=False)
        self._run("plan drain rack3 --output rack3.json")
        with ThreadPoolExecutor(1) as owner:
            owner.submit(confirm_once_held)
            self._run("plan apply rack3.json --yes")
        self._run("aggregate enable rack3", show=False)

    def _show_racks(self) -> None:
        self._begin_section(
            "One request: three database servers in three racks, each with its volume."
        )
        self._run("group create db --policy aggregate-anti-affinity --level rack", show=False)
        for pair in ("db-1", "db-2", "db-3"):
            self._run(f"group create {pair} --policy aggregate-affinity --level rack", show=False)
        self._run("select database.yaml")

        self._begin_section(
            "A batch stays in one rack, and so goes to the one that can hold it all."
        )
        self._run("group create web --policy aggregate-affinity --level rack", show=False)
        ids = " ".join(f"--consumer web-{n}" for n in (1, 2, 3))
        self._run(f"select --baremetal gold --group web {ids}")
        self._run("topology show --group web")

        self._begin_section("Could the cloud lose a rack? Not now: db needs all three.")
        self._run("survive --level rack -c name -c claims -c verdict -c 'short of'", main.REFUSED)

    def _begin_section(self, title: str) -> None:
        self.progress.text = title
        self._sections.append({"title": title, "commands": []})

    def _run(self, command: str, expect: int = 0, show: bool = True) -> None:
        # The output has the terminal's encoding, since that decides how bars are drawn.
        out = io.TextIOWrapper(io.BytesIO(), self.app.stdout.encoding, "backslashreplace")
        app = main.BilletApp(out, out)
        app.conf = self._deployment.conf()
        status = app.run(shlex.split(command))
        if status == 128 + signal.SIGINT:
            raise KeyboardInterrupt
        out.seek(0)
        printed = out.read()
        if status != expect:
            raise BilletError(f"the demo's 'billet {command}' exited {status}: {printed.strip()}")
        step = {"command": f"billet {command}", "status": status, "output": printed if show else ""}
        self._sections[-1]["commands"].append(step)
