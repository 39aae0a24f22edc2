# What Billet reads in Nova. It writes nothing there. Copy this into /etc/nova/policy.d/.
# Each rule is Nova's default, or else Billet. If you have changed one, add to yours instead.

"billet_reader": "role:billet or role:billet-reader"

"os_compute_api:os-aggregates:index": "rule:context_is_admin or rule:billet_reader"
"os_compute_api:os-hypervisors:list-detail": "rule:context_is_admin or rule:billet_reader"
# This listing stands in for that of hypervisors while a cell is away.
"os_compute_api:os-services:list": "rule:context_is_admin or rule:billet_reader"

# Every project's servers, and the host of each.
"os_compute_api:servers:show": "rule:project_reader_or_admin or rule:billet_reader"
"os_compute_api:servers:index:get_all_tenants": "rule:context_is_admin or rule:billet_reader"
"os_compute_api:servers:detail:get_all_tenants": "rule:context_is_admin or rule:billet_reader"
"os_compute_api:servers:allow_all_filters": "rule:context_is_admin or rule:billet_reader"
"os_compute_api:os-extended-server-attributes": "rule:context_is_admin or rule:billet_reader"
