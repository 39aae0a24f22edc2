"""The billet command."""
