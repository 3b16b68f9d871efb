"""A worker whose policies were not checked before it joined its group, as when a partition could not be read."""


def test_it_stops_at_its_restore_and_commits_in_no_partition(deployment):
    deployment.feed(2, ["s/0"]).run_until_learned()
    deployment.feed(1)
    before = deployment.committed_offsets("advice"), len(deployment.predictions())

    deployment.config.write_text('[[policy]]\nstreams = "s/0"\nloss = "absolute"\n')
    assert "In 's/0': `loss` changed from square to absolute" in deployment.start_thread().last_words()
    assert (deployment.committed_offsets("advice"), len(deployment.predictions())) == before

    deployment.config.write_text("")
    deployment.run_until_learned()
