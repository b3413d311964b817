"""What Google's sources share."""
