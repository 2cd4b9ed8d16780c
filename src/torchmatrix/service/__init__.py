"""The web service: live report pages, and a queue of jobs behind a JSON API.

Only the server needs FastAPI.
"""
