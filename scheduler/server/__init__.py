"""The daemon's side of the RPC API: its endpoints, its heartbeat, and tuning of its process."""
