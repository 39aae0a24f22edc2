# What Billet's [nova] user does in Placement. Copy this into /etc/placement/policy.d/.
# Each rule is Placement's default, or else Billet. If you have changed one, add to yours instead.

"billet_reader": "role:billet or role:billet-reader"

"placement:allocation_candidates:list": "rule:admin_or_service_api or rule:billet_reader"
"placement:allocations:list": "rule:admin_or_service_api or rule:billet_reader"
"placement:resource_classes:list": "rule:admin_or_service_api or rule:billet_reader"
"placement:resource_providers:list": "rule:admin_or_service_api or rule:billet_reader"
"placement:resource_providers:show": "rule:admin_or_service_api or rule:billet_reader"
"placement:resource_providers:aggregates:list": "rule:admin_or_service_api or rule:billet_reader"
"placement:resource_providers:allocations:list": "rule:admin_or_service_api or rule:billet_reader"
"placement:resource_providers:inventories:list": "rule:admin_or_service_api or rule:billet_reader"
"placement:resource_providers:traits:list": "rule:admin_or_service_api or rule:billet_reader"
"placement:resource_providers:usages": "rule:admin_or_service_api or rule:billet_reader"
"placement:traits:list": "rule:admin_or_service_api or rule:billet_reader"

# This is the only write. The role billet-reader, which is for shadow mode, does not have it.
"placement:allocations:manage": "rule:admin_or_service_api or role:billet"
