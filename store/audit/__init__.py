"""Is a path intact, and is it what its recipe makes?"""
