"""Other services' REST APIs: authentication, and what all users of Placement share."""
