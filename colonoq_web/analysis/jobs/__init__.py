"""The job queue, and the lease by which a worker holds a job."""
