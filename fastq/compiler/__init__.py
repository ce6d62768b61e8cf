"""Tracing plain NumPy code, and emitting it for many agents side by side. It knows nothing of learning."""
