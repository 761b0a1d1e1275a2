"""What follows the weights, the same for every method: jets, MET, matching to truth, and scores."""
