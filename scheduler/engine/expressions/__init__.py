"""The languages of extra specs, and of Cinder's driver functions."""
