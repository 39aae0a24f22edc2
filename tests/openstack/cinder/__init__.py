"""Real Cinder, scheduling through Billet."""
