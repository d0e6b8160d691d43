"""What runs when: watching, scheduling and the latest results."""
