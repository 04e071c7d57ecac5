"""What every fit shares: its options, its protocols and its driver."""
