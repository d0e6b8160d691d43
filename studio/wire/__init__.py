"""The APIs that models speak. One module owns each, in both directions."""
