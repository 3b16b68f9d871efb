import gzip
import math
import random
from collections import Counter

import pytest
from click.testing import CliRunner

from examples.spam_filter import Message, Winnow, choose_dictionary, main, read_messages, weighted_majority


def generated(count, vocabulary=3000):
    """One message in five is spam, and has two of ten telling words among its ordinary ones."""
    draw, messages = random.Random(0), []
    for _ in range(count):
        is_spam, words = draw.random() < 0.2, {f"w{int(vocabulary ** draw.random())}" for _ in range(10)}
        words |= {f"prize{k}" for k in draw.sample(range(10), 2 * is_spam)}
        messages.append(Message(is_spam, frozenset(words)))
    return messages


def test_the_dictionary_fits_a_learner_and_ignores_the_labels():
    messages = generated(1000)
    dictionary = choose_dictionary(messages)
    assert len(dictionary) == 1024
    assert dictionary == choose_dictionary(Message(not is_spam, words) for is_spam, words in messages)


@pytest.mark.parametrize("eta", [0.1, 0.5])
def test_weighted_majority_stays_within_its_mistake_bound(eta):
    messages = [Message(is_spam, words | {"winner"} if is_spam else words) for is_spam, words in generated(900, 60)]
    messages[::50] = [Message(not is_spam, words) for is_spam, words in messages[::50]]
    dictionary = choose_dictionary(messages)
    report = weighted_majority(messages, dictionary, eta)
    assert report.experts["winner"].loss == 18
    assert report.loss <= 2 * (1 + eta) * 18 + 2 * math.log(len(dictionary)) / eta
    assert report.loss < sum(message.is_spam for message in messages) / 3


def test_winnow_learns_what_no_single_word_tells():
    mistakes = list(map(Winnow().learn, generated(3000)))
    assert sum(mistakes) / 3000 < 0.045


def test_winnow_touches_only_the_words_of_the_message():
    class Watched(Counter):
        def __getitem__(self, word):
            touched.add(word)
            return super().__getitem__(word)

        def __iter__(self):
            raise AssertionError("it walked through the vocabulary")

        keys = values = items = __iter__

    touched, winnow = set(), Winnow()
    winnow.leans = Watched({f"w{k}": 1 for k in range(10_000)})
    assert winnow.learn(Message(False, frozenset({"w1", "new"})))
    assert touched == {"", "w1", "new"}


def test_winnow_survives_weights_beyond_floating_point():
    winnow = Winnow()
    winnow.leans.update(prize=100_000, lunch=-99_999)
    assert winnow.is_spam(frozenset({"prize", "lunch"}))


CLEAN = 'label,text\nspam,"Win £100, café prize"\nham,Lunch at noon?\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("é", "e\u0301").encode(),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        "My messages\n\nText;Label\nWin £100, café prize; SPAM\n;\nLunch at noon?;Ham\n".encode(),
        '"","label","text"\n"1",1,"Win £100,\ncafé prize"\n"2",0,"Lunch at noon?"'.encode(),
        "label\ttext\nspam\tWin £100, café prize\nnot spam\tLunch at noon?\n".encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    expected = [(True, {"win", "100", "café", "prize"}), (False, {"lunch", "at", "noon"})]
    for name, saved in (("plain.csv", content), ("zipped.csv.gz", gzip.compress(content))):
        (tmp_path / name).write_bytes(saved)
        assert read_messages(tmp_path / name) == expected


def run(tmp_path, text, *options):
    (tmp_path / "messages.csv").write_text(text, "utf-8")
    return CliRunner().invoke(main, [str(tmp_path / "messages.csv"), *options])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a header"),
        ("label,text\n", "no message"),
        ("label,text\nspam,a\nham,b\nspma,c\n", "'spma' on line 4"),
        ("label,text\nspam,a\n,b\n", "line 3"),
        ("label,text\nspam,one, two\n", "line 2: it needs a label and a text, in quotes"),
        ('label,text\nspam,a\nham,"never closed\nham,b\n', "line 3"),
        ("label,text\njunk,a\nfine,b\n", "--spam-label"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_cause(tmp_path, text, message):
    result = run(tmp_path, text)
    assert result.exit_code == 1
    assert message in result.output


def test_the_program_counts_each_filter_s_mistakes(tmp_path):
    result = run(tmp_path, "label,text\n" + "junk,win now\nfine,call now\nfine,hello\n" * 20, "--spam-label", "Junk")
    lines = [" ".join(line.split()) for line in result.output.splitlines()]
    assert lines[:3] == ["Mistakes on 60 messages", "never saying spam 20 33.3%", "the best word, 'win' 0 0.0%"]
    assert len(lines) == 6
