"""Other people's data as releases: the published ED5 tasks and folders of cube files."""
