"""Every bound on what Billet accepts or keeps. docs/limits.md lists them for operators."""

NAME_LENGTH = 255  # consumers, hosts, agents, aggregates, groups, keys, classes, traits
VALUE_LENGTH = 4096  # metadata values, extra specs, image properties, reasons
MAPPING_KEYS = 256  # metadata, extra specs, image properties, resources
LIST_LENGTH = 1000  # traits, zones, projects
AMOUNT = 2**31 - 1  # of one resource class, as in Placement
TTL = 30 * 24 * 3600

CONSUMERS_PER_REQUEST = 10_000  # also claims in one call, and consumers in one hint
ITEMS_PER_REQUEST = 1000
MOVES_PER_CALL = 1000
GROUPS_PER_ITEM = 32
GROUPS_PER_REQUEST = 1000
ALTERNATES = 1000  # for one consumer
ALTERNATES_PER_REQUEST = 100_000
HINT_PAIRS = 100_000  # pairs of one request's consumers related by same_host or different_host
SEARCH_CELLS = 20_000_000  # items times hosts, in a request that needs more than a greedy pass
SEARCH_VARIABLES = 100_000
SEARCH_CONSTRAINTS = 300_000
SEARCH_COEFFICIENTS = 3_000_000
HINTED_PAIRS = 4_000_000  # an item's consumers times those of the request in its different_host

NUMA_CELLS = 64  # of a host, or of a guest
CPUS_PER_CELL = 4096
PAGE_SIZES = 16  # in one cell
PCI_POOLS = 1000  # of a host
PCI_REQUESTS = 128  # of an item, and specs in one of them
PROVIDERS = 1000  # child providers of a host, and sharing providers that it reaches
REQUEST_GROUPS = 128  # of an item
COUNTED_FITS = 1000  # consumers with parts that are counted on one host
FIT_STEPS = 20_000  # of the search for one consumer's parts on one host

PLAN_MOVES = 10_000
PLAN_SECONDS = 15  # of one plan's search, as estimated from what it asks of the filters
PLAN_SOLVER_RUNS = 8
SURVIVAL_PAGE_SECONDS = 2  # estimated likewise; each domain on the page may take PLAN_SECONDS
PLAN_EXACT_FLEET = 50  # hosts, and claims that can move, among which every sequence is tried
PLAN_EXACT_SECONDS = 5  # of PLAN_SECONDS, for trying them
PLAN_IMPROVING_SECONDS = 2  # for draining sets of such hosts on trial, in a consolidation

HOSTS_PER_REPORT = 50_000
HOSTS_PER_PART = 2000  # that Billet's agents send at once; older schedulers take no more
HOSTS = 250_000  # also names in force_hosts or ignore_hosts
AGENTS = 50_000
RETIRED_HOSTS = 10_000  # remembered after their agent dropped them
SILENT_SECONDS = 7 * 24 * 3600  # until a silent agent is forgotten
CONSUMERS_PER_HOST = 1_000_000  # listed in a report; a longer list is ignored
LISTED_BYTES = 12 * 2**20  # of consumers' ids in one message, which RabbitMQ 4 limits to 16 MiB
COMPUTE_CLASSES = 256  # distinct resource classes among hypervisors
VALUES_PER_HOST = 10_000  # in one host's capabilities, however nested
REPORTED_TEXT = 65_536  # characters in one of those values
PROTOCOLS_PER_FUNCTION = 8  # of a pool's storage_protocol list that a driver function is run for
FIGURE = 1e15  # size of a reported number
REPORT_PARTS = 1000
REPORT_INTERVAL = 24 * 3600
NESTING = 32  # in reports and files

# At this number, a call cannot create an aggregate, and a new one that a node's report names is
# not created.
AGGREGATES = 50_000
AGGREGATE_MEMBERS = 100_000
GROUPS = 100_000
RESERVATIONS = 10_000
SLOTS = 100_000  # of all reservations together
RESERVATION_TTL = 3650 * 24 * 3600

LEFT_HOSTS = 1000  # that a held claim remembers, so as not to move back
DEPARTED_CLAIMS = 200_000  # lapsed claims that a report can still bring back
DEPARTED_SECONDS = 30 * 24 * 3600

SHADOWED_REQUESTS = 500_000  # whose records are kept
SHADOWED_SECONDS = 30 * 24 * 3600
SHADOWED_PER_CALL = 1000
SHADOWED_LISTED = 500  # of each outcome, in one report
SHADOW_NOTES = 100

FINDINGS_OF_A_TYPE = 10_000  # in one audit
WAIT_SECONDS = 15  # that a call waits for its turn before it is refused
UNWRITTEN_DECISIONS = 50_000
EVENTS_PER_PAGE = 1000
CLAIMS_PER_EVENT = 1000  # that the history lists for a host that goes down
FILE_BYTES = 256 * 2**20
YAML_ALIAS_VALUES = 1_000_000  # values that a file's aliases may add
