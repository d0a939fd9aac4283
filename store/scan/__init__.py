"""Hold packages against security advisories, and against a project's policy for licences."""
