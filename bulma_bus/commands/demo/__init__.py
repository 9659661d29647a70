"""Stories that run the real command line on a throwaway home."""
