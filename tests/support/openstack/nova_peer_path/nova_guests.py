"""Has Nova work out each flavor's NUMA cells and PCI requests, as nova-api does for a boot.

python -m nova_guests NOVA_CONF FLAVORS ANSWERS
"""

import json
import sys
from pathlib import Path

import nova.conf
from nova import objects
from nova.pci import request as pci_request
from nova.virt import hardware
from oslo_serialization import jsonutils


def main(conf_path, flavors_path, answers_path):
    objects.register_all()
    nova.conf.CONF([], default_config_files=[conf_path], default_config_dirs=[])
    flavors = json.loads(Path(flavors_path).read_text())
    Path(answers_path).write_text(jsonutils.dumps([parts(objects.Flavor(**f)) for f in flavors]))


def parts(flavor):
    image = objects.ImageMeta.from_dict({})
    topology = hardware.numa_get_constraints(flavor, image)
    policy = hardware.get_pci_numa_policy_constraint(flavor, image)
    requests = pci_request.get_pci_requests_from_flavor(flavor, affinity_policy=policy)
    return {
        "numa_topology": topology.obj_to_primitive() if topology else None,
        "pci_requests": requests.obj_to_primitive(),
    }


if __name__ == "__main__":
    main(*sys.argv[1:])
