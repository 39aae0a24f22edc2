"""The methods that edit hosts, aggregates and groups."""
