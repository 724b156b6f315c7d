"""From error text to a cause and a remedy."""
