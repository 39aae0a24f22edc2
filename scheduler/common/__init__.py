"""What every Billet program needs: configuration, concurrency, a launcher and background loops."""
