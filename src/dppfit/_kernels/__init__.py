"""The ways to hold a DPP on range(N), each behind one protocol."""
