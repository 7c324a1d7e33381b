"""What all routes share: errors, paging, bodies, idempotency, and the gate in front of them."""
