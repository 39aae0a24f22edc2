"""The methods that choose hosts, and those that ask what would be chosen."""
