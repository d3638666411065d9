"""What the end-to-end tests share. docs/testing.md describes it."""
