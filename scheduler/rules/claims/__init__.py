"""The methods that change claims without choosing hosts."""
