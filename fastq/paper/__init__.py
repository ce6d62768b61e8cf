"""Kaiwen Bian's "Discrete Multi-addicted State Q-agents Making Decisions", run across seeds."""
