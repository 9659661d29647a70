"""Running the examples of the manual. test_examples.py says how to write one."""
