"""What Nova's shadow and Cinder's share. See docs/trial.md.

A shadow has no deciding code of its own. It runs the code that would serve the request, which
claims in Billet's ledger and nowhere else. If the real scheduler chose otherwise, the shadow takes
that claim back and runs the same code again, confined to the real hosts. That tells whether Billet
would have allowed them, and leaves the ledger as the next request must find it.
"""
