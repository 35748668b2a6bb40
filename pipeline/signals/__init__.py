"""Daily and weekly signal reports. Every scheduled run imports this package, so it imports nothing itself."""
