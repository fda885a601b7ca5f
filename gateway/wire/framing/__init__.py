"""How bytes divide into frames. Each way is written once, for every format that uses it."""
