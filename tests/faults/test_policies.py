"""A worker whose policies were not checked before it joined its group, as when a partition could not be read."""


def test_it_stops_at_its_restore_and_commits_in_no_partition(site):
    site.feed(2, ["s/0"]).run_until_learned()
    site.feed(1)
    before = site.committed_offsets("advice"), len(site.predictions())

    site.config.write_text('[[policy]]\nstreams = "s/0"\nloss = "absolute"\n')
    assert "In 's/0': `loss` changed from square to absolute" in site.start().last_words()
    assert (site.committed_offsets("advice"), len(site.predictions())) == before

    site.config.write_text("")
    site.run_until_learned()
