"""What a manager keeps up to date step by step, in a form that can be compared."""


def columns(scheduler):
    """Each host's row, less its zeros, and who is where. Rows may be in any order."""

    def look(state):
        rows = {
            name: {
                key: repr(float(column[row]))
                for key, column in table.columns.items()
                if column[row]
            }
            for table in state.fleet.tables.values()
            for name, row in table.rows.items()
            if name not in state.agent_reports.retired
        }
        for row in rows.values():
            row.pop("up_until", None)  # by each scheduler's own clock
            for key in ("failed_builds", "failed_at"):  # A restart forgets these.
                row.pop(key, None)
        return {
            "rows": rows,
            "places": dict(state.fleet.consumer_hosts),
            "members": dict(state.fleet.group_members),
        }

    return scheduler.manager.read(look)
