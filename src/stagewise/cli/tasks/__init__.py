"""What the commands add for some tasks."""
