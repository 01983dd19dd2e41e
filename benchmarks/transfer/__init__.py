"""What a source adds, and whether transfer_gain can tell."""
