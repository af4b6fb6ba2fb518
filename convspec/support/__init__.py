"""Plumbing that every part uses: files, memory, limits, optional packages and progress bars."""
