"""Which test to run next: what it would see, what it could detect and what it is worth."""
