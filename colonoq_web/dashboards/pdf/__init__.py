"""What every PDF is made with."""
