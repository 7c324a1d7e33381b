"""A loss plus convex penalties, solved to a certified duality gap."""
