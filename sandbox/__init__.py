"""Run one command in isolation. Nothing here knows of recipes or stores."""
