"""A Nova that starts on its own scheduler, and the way from there to Billet and back."""
