"""From scores and annotations to the probability of each true class."""
