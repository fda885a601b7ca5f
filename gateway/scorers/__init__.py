"""One module per scorer type, the contracts they meet, and the registry."""
