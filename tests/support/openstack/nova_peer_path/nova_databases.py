"""Create Nova's databases and cells: ``python -m nova_databases CONF CELL0_URL CELL_JSON...``.

These are nova-manage's commands, run in one process because importing Nova takes seconds.
"""

import json
import sys

from nova.cmd import manage  # first, since it chooses Nova's concurrency

# isort: split
from nova import config, context, objects

if __name__ == "__main__":
    conf, cell0, *cells = sys.argv[1:]
    config.parse_args(["nova-manage", "--config-file", conf])
    objects.register_all()
    manage.ApiDbCommands().sync()
    manage.CellV2Commands().map_cell0(cell0)
    for cell in cells:
        objects.CellMapping(context.get_admin_context(), **json.loads(cell)).create()
    for cell in objects.CellMappingList.get_all(context.get_admin_context()):
        with context.target_cell(context.get_admin_context(), cell) as in_cell:
            manage.migration.db_sync(context=in_cell)
