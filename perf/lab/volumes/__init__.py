"""The works on block volumes."""
