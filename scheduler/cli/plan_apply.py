"""``billet plan apply``, and ``--apply`` on the commands that plan."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from scheduler.cli import arguments, base, confirmation, main
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model.journal import Document
from scheduler.model.text import counted, duration, printable, some

if TYPE_CHECKING:
    from scheduler.maintenance.application import PlanApplication
    from scheduler.maintenance.migrations import Migrator
    from scheduler.maintenance.plan_file import SavedPlan

_NOVA_OWNER = "nova"


def add_arguments(parser: Parser) -> None:
    group = parser.add_argument_group("carrying the plan out")
    confirmation.add_argument(group)
    group.add_argument(
        "--parallel",
        metavar="N",
        type=arguments.whole,
        default=3,
        help="migrate N servers and volumes at a time (default: %(default)s)",
    )
    group.add_argument(
        "--cold", action="store_true", help="migrate running servers cold, which restarts them"
    )
    group.add_argument(
        "--move-timeout",
        metavar="SECONDS",
        type=arguments.seconds,
        default=6 * 3600,
        help="stop if one move takes longer (default: %(default)s)",
    )
    group.add_argument(
        "--reserve-for",
        metavar="SECONDS",
        type=arguments.seconds,
        default=24 * 3600,
        help="how long room that is made waits for its request (default: %(default)s)",
    )
    group.add_argument(
        "--os-cloud",
        metavar="NAME",
        help="the entry of clouds.yaml to migrate with (default: OS_CLOUD, or the OS_ variables)",
    )
    group.add_argument(
        "--cinder-owner",
        metavar="NAME",
        default="cinder",
        help="the owner of that cloud's volumes, as in cinder.conf (default: %(default)s)",
    )


def apply(command: base.ClientCommand, plan: "SavedPlan", args: Args) -> Document:
    """Ask the operator, carry the plan out, and set the command's status."""
    from scheduler.maintenance.application import PlanApplication
    from scheduler.maintenance.waves import Pace

    pace = Pace(args.parallel, args.move_timeout)
    application = PlanApplication(command.client, plan, pace, args.reserve_for)
    migrators = _migrators(application, args)
    confirmation.confirm(command, args, _preview(application, plan, args), "Go ahead?")
    try:
        result = application.run(migrators, _Terminal(command))
    except BaseException:
        command.warn("the plan is partly carried out; run the same command again to go on")
        raise
    command.status = 0 if result["complete"] else main.REFUSED
    return result


def present(result: Document, args: Args) -> Iterator[Block]:
    if args.format != "table":
        columns = ["wave", "consumer", "from_host", "host", "outcome"]
        yield Table(columns, [[move[name] for name in columns] for move in result["moves"]])
    yield f"{'Complete' if result['complete'] else 'Stopped'}: {result['message']}"
    if result["reopen"]:
        yield "To allow placements there again:"
        yield from (f"  {line}" for line in result["reopen"])


class Apply(base.ClientCommand):
    """Carry out a plan that was written with --output. Run it again to go on after a stop."""

    epilog = "example: billet plan apply rack3.json --os-cloud prod-admin"
    timeout = 120

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("file", metavar="FILE", help="the plan")
        add_arguments(parser)

    def take_action(self, args: Args) -> Document:
        from scheduler.maintenance.plan_file import read_plan

        return apply(self, read_plan(args.file), args)

    def present(self, result: Document, args: Args) -> Iterator[Block]:
        return present(result, args)


class _Terminal:
    """Shows a run's progress on standard error."""

    def __init__(self, command: base.Command) -> None:
        self._command = command

    def waiting(self, text: str) -> None:
        self._command.progress.text = text

    def happened(self, text: str) -> None:
        if self._command.app.options.verbose_level:
            with self._command.progress.paused():
                self._command.app.stderr.write(f"{printable(text)}\n")
                self._command.app.stderr.flush()


def _migrators(application: "PlanApplication", args: Args) -> dict[str | None, "Migrator"]:
    """Sign in to the services that the moves need, before anything is changed."""
    from scheduler.maintenance.servers import ServerMigrator
    from scheduler.maintenance.volumes import VolumeMigrator
    from scheduler.rest import auth

    owners = {application.claims[move.consumer]["owner"] for _, move in application.moves_left()}
    found: dict[str | None, Migrator] = {}
    if _NOVA_OWNER in owners:
        compute = auth.operators_adapter(args.os_cloud, "compute")
        found[_NOVA_OWNER] = ServerMigrator(compute, args.cold)
    if args.cinder_owner in owners:
        block_storage = auth.operators_adapter(args.os_cloud, "block-storage")
        found[args.cinder_owner] = VolumeMigrator(block_storage)
    for migrator in found.values():
        migrator.check_access()
    return found


def _preview(application: "PlanApplication", plan: "SavedPlan", args: Args) -> Iterator[Block]:
    ways = {
        _NOVA_OWNER: "Nova, cold" if args.cold else "Nova",
        args.cinder_owner: "Cinder",
    }
    rows = [
        [number, *move, ways.get(application.claims[move.consumer]["owner"], "its owner")]
        for number, move in application.moves_left()
    ]
    if rows:
        yield Table(["wave", "consumer", "from", "to", "moved by"], rows)
        yield ""
    yield f"This makes {counted(len(rows), 'move')}."
    if plan.drained:
        yield f"It first stops new placements on {some(plan.drained)}."
    if plan.request:
        yield f"It keeps the room for the request for {duration(args.reserve_for)}."
