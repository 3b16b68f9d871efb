"""The engine's state. Each fact has one owner, and everything else asks that owner.

    Streams ─ Stream ─┬─ Targets      what has happened to each target
                      └─ Track ─┬─ Ensemble    the learner, and the names of its experts
                   (one for     ├─ Round ─┬─ Forecasts      what the experts said
                    a horizon)  │         └─ Publication    what readers were told
                                ├─ HoursPage   a few hours of the learner's calendar
                                └─ Journal     the kept rounds, from which corrections are learned

No part points back at its owner. So memory is freed at once, and the classes can be hidden from the garbage collector
(`acyclic=True`), which would otherwise scan millions of them.
"""
