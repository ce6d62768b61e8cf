"""A request becomes chunks of agents, and then a Dataset."""
