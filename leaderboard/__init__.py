"""The leaderboard."""

DAILY_LIMIT = 5
"""The default number of submissions per submitter, hidden task and 24 hours."""
