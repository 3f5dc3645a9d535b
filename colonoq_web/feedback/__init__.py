"""What goes back and forth between ColonoQ and its users: disputes, what waits, and mail."""
