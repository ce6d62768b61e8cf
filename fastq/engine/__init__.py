"""The kernels. They see arrays only; docs/architecture.md has the map."""
