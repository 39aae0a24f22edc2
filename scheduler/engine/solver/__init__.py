"""Searches for a placement with an integer program, where the greedy passes find none.

The solver reads only a ``Problem``, which is a copy, so it runs without the manager's lock. Its
answer is only a proposal: the planner puts every pick through the filters again.

``problem``       The input: what each item needs, the room on each host, and the groups' rules.
``host_classes``  Makes the problem smaller by merging hosts that are interchangeable.
``model``         States the problem as variables and constraints. The entry points are here.
``program``       Holds those and runs HiGHS. It knows nothing of hosts.
"""
