"""Scripts that rebuild the weights that scorers ship."""
