"""The worker: its loop, the merge of its inputs, and the dispatch of each message."""
