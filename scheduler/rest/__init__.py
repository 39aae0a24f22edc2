"""Other services' REST APIs: authentication, and Placement's client."""
