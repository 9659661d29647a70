"""Putting the skills, hooks and settings into the hosts' folders, and taking exactly those out again."""
