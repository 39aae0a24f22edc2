"""Billet on oslo.messaging: names and versions, the transport, and the server's endpoints."""
