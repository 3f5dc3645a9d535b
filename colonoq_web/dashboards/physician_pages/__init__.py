"""What a physician is told: their page, their report card, and all cards at once."""
