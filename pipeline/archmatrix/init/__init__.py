"""`archmatrix init`: reads a project, and proposes its first matrix."""
