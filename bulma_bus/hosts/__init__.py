"""What is known about the agent hosts and about git. Nothing here knows the bus."""
