"""What the tests share: servers, daemons and builders."""
