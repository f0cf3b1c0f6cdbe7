"""From raw events to the methods' input: compensation, transforms, cleaning, alignment and thresholds."""
