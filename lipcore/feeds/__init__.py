"""A feed keeps the polls of a live network, so that a caller sends only the latest one.

    polls → `PollLog` → `Timeline` → `WindowReader` → prediction → `Scorer`

All that a feed says is a function of the set of polls that it holds, and so the order of their arrival does not matter.

polls.py        a poll, and how one is read from JSON or from a table
log.py          the SQLite database of one feed
intake.py       adds polls to it in any order, and deletes the oldest
timeline.py     which polls make up the window that ends at a given poll
feed_model.py   the model with its graph: the columns that it reads, and its input for a window
windows.py      reads windows out of the log, and runs the model on them
adaptation.py   the band that adapts to recent errors, and the running scores
scoring.py      scores past predictions as their truth arrives, or again when a late poll changes them
sensors.py      silent and stuck sensors
doubts.py       where `within` must not be reported, and which readings must never be assumed
changes.py      the events between two states
history.py      the polls as a data set to train on
state.py        what a feed answers with
monitor.py      directs all of these
feed.py         the library's `Feed`
"""
