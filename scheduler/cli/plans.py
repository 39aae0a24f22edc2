"""``billet plan``: the moves that would reach a goal. Nothing moves without ``--apply``."""

import abc
import pathlib
from collections.abc import Iterator
from typing import Any

from scheduler.cli import arguments, base, main, output, plan_apply, request
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model.errors import BadInput
from scheduler.model.host import KINDS
from scheduler.rpc.results import MovePlan


class _PlanCommand(base.ClientCommand):
    timeout = 120

    @abc.abstractmethod
    def goal(self, args: Args) -> dict[str, Any]:
        """The goal that the arguments describe, as ``plan_moves`` takes it."""

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument(
            "--max-moves", metavar="N", type=arguments.natural, help="plan at most N moves"
        )
        parser.add_argument(
            "--output", metavar="FILE", help="also write the goal and the plan to FILE, as JSON"
        )
        parser.add_argument(
            "--apply", action="store_true", help="carry the plan out, as 'plan apply' does"
        )
        plan_apply.add_arguments(parser)

    def take_action(self, args: Args) -> Any:
        goal = self.goal(args)
        plan = self.client.plan_moves(goal, args.max_moves)
        if args.output is not None:
            try:
                pathlib.Path(args.output).write_text(
                    output.as_json({"goal": goal, **plan}), encoding="utf-8"
                )
            except OSError as error:
                raise BadInput(f"cannot write {args.output}: {error.strerror}") from None
        self.status = 0 if plan["complete"] else main.REFUSED
        if args.apply and (plan["complete"] or plan["waves"]):
            from scheduler.maintenance.plan_file import parse_plan

            for each in plan["stuck"]:
                self.warn(f"{each['consumer']} {each['message']}")
            return plan_apply.apply(self, parse_plan({"goal": goal, **plan}), args)
        return plan

    def present(self, result: Any, args: Args) -> Iterator[Block]:
        was_applied = "waves" not in result
        return plan_apply.present(result, args) if was_applied else self._show_plan(result, args)

    def _show_plan(self, plan: MovePlan, args: Args) -> Iterator[Block]:
        moves = [
            [number, move["consumer"], move["from_host"], move["host"]]
            for number, wave in enumerate(plan["waves"], 1)
            for move in wave
        ]
        if moves:
            yield Table(["wave", "consumer", "from", "to"], moves)
            yield ""
        if args.format != "table":
            return
        if plan["stuck"]:
            stuck = [[each["consumer"], each["message"]] for each in plan["stuck"]]
            yield Table(["stuck", "why"], stuck)
            yield ""
        fleet = [
            [
                each["kind"],
                each["hosts"],
                f"{each['before']['empty']} -> {each['after']['empty']}",
                f"{each['before']['fullest']:.0%} -> {each['after']['fullest']:.0%}",
            ]
            for each in plan["fleet"]
        ]
        if fleet:
            yield Table(["kind", "hosts", "empty", "fullest"], fleet)
            yield ""
        yield f"{'Complete' if plan['complete'] else 'Incomplete'}: {plan['message']}"


class Drain(_PlanCommand):
    """Plan the moves that would empty hosts or aggregates. Exits 1 if a claim is stuck."""

    epilog = "example: billet plan drain rack3 --output rack3.json"

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("names", metavar="HOST|AGGREGATE", nargs="+")
        super().add_arguments(parser)

    def goal(self, args: Args) -> dict[str, Any]:
        return {"drain": args.names}


class MakeRoom(_PlanCommand):
    """Plan the fewest moves after which a request would be placed. Exits 1 if none are found."""

    def add_arguments(self, parser: Parser) -> None:
        request.add_arguments(parser)
        super().add_arguments(parser)

    def goal(self, args: Args) -> dict[str, Any]:
        wanted = request.build(args, question=False)
        self.warn_of_names(wanted)
        return {"make_room": wanted}


class _KindCommand(_PlanCommand):
    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument(
            "--kind", choices=KINDS, default="compute", help="which hosts (default: %(default)s)"
        )
        super().add_arguments(parser)


class Consolidate(_KindCommand):
    """Plan the moves that would leave as many hosts empty as possible."""

    def goal(self, args: Args) -> dict[str, Any]:
        return {"consolidate": args.kind}


class Balance(_KindCommand):
    """Plan the moves that would relieve the fullest hosts."""

    def goal(self, args: Args) -> dict[str, Any]:
        return {"balance": args.kind}
