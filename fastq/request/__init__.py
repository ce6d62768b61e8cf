"""What was asked for: grids, designs, seeds and variables, checked once."""
