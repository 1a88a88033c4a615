"""What a recording needs that is too long for one scene in memory: its windows, and machines to work on them."""
