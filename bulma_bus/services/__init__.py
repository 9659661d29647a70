"""What outlasts one commit."""
