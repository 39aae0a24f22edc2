"""The resource tracker, with which an agent keeps its hosts' providers in Placement."""
