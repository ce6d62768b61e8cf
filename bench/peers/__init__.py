"""The same work in other tools, each written as its own users would."""
