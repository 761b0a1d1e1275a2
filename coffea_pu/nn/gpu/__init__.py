"""What only a GPU needs: torch's settings for exact arithmetic, transfers, and the default network without edges."""
