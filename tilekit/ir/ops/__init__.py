"""The ops of the IR, with a module for each family."""
