"""Read whole environments: freezes, lock files, conda files and the folders of environments."""
