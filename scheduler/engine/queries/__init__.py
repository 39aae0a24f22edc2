"""Questions that place nothing: explanations, capacity counts and alternates."""
