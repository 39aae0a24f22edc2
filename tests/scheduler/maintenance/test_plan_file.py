"""Plans that an operator has edited."""

import json

import pytest

from scheduler.maintenance.plan_file import read_plan
from scheduler.model.errors import BadInput
from tests.support.simulated import server

DRAIN = {"drain": ["a"]}
MOVE = {"consumer": "x", "from_host": "a", "host": "b"}


@pytest.mark.parametrize(
    ("document", "problem"),
    [
        ([MOVE], "the plan must be"),
        ({"waves": []}, "goal"),
        ({"goal": {"drian": ["a"]}, "waves": []}, "drian"),
        ({"goal": DRAIN, "waves": [[MOVE | {"from_host": None}]]}, "wave 1: 'x' has no from_host"),
        ({"goal": DRAIN, "waves": [[], [MOVE, MOVE]]}, "wave 2: "),
        ({"goal": DRAIN, "waves": [[MOVE], [MOVE]]}, "an earlier wave takes it to 'b'"),
        ({"goal": {"make_room": {"items": [server(1)]}}, "waves": []}, "does not make room"),
    ],
)
def test_a_faulty_plan_is_refused_with_its_file_and_cause(tmp_path, document, problem):
    path = tmp_path / "plan.json"
    path.write_text(json.dumps(document))
    with pytest.raises(BadInput, match=rf"plan\.json.*{problem}"):
        read_plan(str(path))
