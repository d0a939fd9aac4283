"""Read and write a cache's objects: in a directory, on a web server or in an S3 bucket."""
