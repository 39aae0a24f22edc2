"""Searches for a plan where a greedy pass finds none.

``problem`` copies what the search needs, under the manager's lock. ``host_classes``, ``model`` and
``program`` turn the copy into an integer program and solve it, with no lock held. ``replay`` then
puts the proposal through the filters, pick by pick.
"""
