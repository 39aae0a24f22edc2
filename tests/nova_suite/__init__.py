"""Nova's own functional tests, with Billet answering in place of nova-scheduler.

``make nova-suite`` runs this package in an environment that has both Nova and Billet.

- ``__main__`` chooses tests, runs them in a few processes and counts the results.
- ``environment`` readies a process for Nova's tests, and ``selection`` finds tests by id.
- ``stand_in`` hands the calls that reach nova-scheduler to ``billet``, which is the real front end,
  manager and ledger. Nothing here filters, weighs or chooses a host.
- ``nova_conf``, ``databases`` and ``neighbours`` give Billet the running test's configuration,
  databases, Glance, Cinder and Neutron, in the forms that a cloud has them.
- ``modules.txt`` is the suite, and ``exceptions.yaml`` has the tests that cannot pass as they are.
"""
