from colonoq_web.feedback.backlog import Backlog

__all__ = ["Backlog"]
