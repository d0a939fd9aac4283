"""Areas: folders and CVMFS repositories that closures are published to."""
