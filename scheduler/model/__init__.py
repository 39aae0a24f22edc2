"""Plain values, their parsers and the errors. Imports nothing else of Billet's."""
