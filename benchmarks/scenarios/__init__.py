"""Each scenario takes the rig, checks what comes back, and adds to the report."""
