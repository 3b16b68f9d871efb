"""What operators' commands need. Nothing here writes state: that is for a partition's owner, through the inbox."""
