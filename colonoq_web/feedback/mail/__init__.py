"""Mail. `schedule` queues a message, `outbox` sends it once, `contents` words it, `smtp` talks."""
