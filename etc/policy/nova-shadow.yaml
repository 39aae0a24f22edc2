# What shadow mode reads in Nova, besides nova.yaml. Copy both into /etc/nova/policy.d/.

# Before 2025.2, Nova has no project_manager_or_admin. It logs a warning, and the rule is false.
"os_compute_api:os-migrations:index": "rule:context_is_admin or rule:billet_reader or rule:project_manager_or_admin"
"os_compute_api:os-migrations:index:all_projects": "rule:context_is_admin or rule:billet_reader"
"os_compute_api:os-migrations:index:host": "rule:context_is_admin or rule:billet_reader"
