"""Every bound on what Billet accepts or keeps. docs/limits.md lists them for operators."""

NAME_LENGTH = 255  # consumers, hosts, agents, aggregates, groups, keys, classes, traits
VALUE_LENGTH = 4096  # metadata values, extra specs, image properties, reasons
MAPPING_KEYS = 256  # metadata, extra specs, image properties, resources
LIST_LENGTH = 1000  # traits, zones, groups of an item
AMOUNT = 2**31 - 1  # of one resource class, as in Placement
TTL = 30 * 24 * 3600

CONSUMERS_PER_REQUEST = 10_000  # also claims in one call, and names in one hint
ITEMS_PER_REQUEST = 1000
GROUPS_PER_REQUEST = 1000
ALTERNATES = 10

HOSTS_PER_REPORT = 2000
HOSTS = 250_000
AGENTS = 50_000
RETIRED_HOSTS = 10_000  # remembered after their agent dropped them
CONSUMERS_PER_HOST = 100_000  # listed in a report
COMPUTE_CLASSES = 256  # distinct resource classes among hypervisors
VALUES_PER_HOST = 10_000  # in one host's capabilities, however nested
REPORT_INTERVAL = 24 * 3600
NESTING = 32  # in reports and files

AGGREGATES = 50_000
AGGREGATE_MEMBERS = 100_000
GROUPS = 100_000

DEPARTED_CLAIMS = 200_000  # lapsed claims that a report can still bring back
DEPARTED_SECONDS = 30 * 24 * 3600

QUEUED_CALLS = 1000
FILE_BYTES = 256 * 2**20
YAML_ALIAS_VALUES = 1_000_000  # values that a file's aliases may add
