"""Nova's requests as Billet's, and Billet's answers as Nova's."""
