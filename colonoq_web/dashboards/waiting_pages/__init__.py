"""What waits for a person: the page that sums it up, and those for jars and diagnoses."""
