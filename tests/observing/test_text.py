import pytest
from hypothesis import given
from hypothesis import strategies as st

from observers.secrets import MARK, Redactor
from observers.transcript import HEAD_CHARACTERS, TAIL_CHARACTERS, Transcript, tidy


@pytest.mark.parametrize(
    "text",
    [
        "https://me:SECRET123@example.org/repo.git",
        "password = 'SECRET123'",
        '{"api_key": "SECRET123"}',
        "WANDB_API_KEY=SECRET123",
        "Authorization: Bearer SECRET123abcdefghijk",
        "ghp_SECRET123" + "a" * 30,
    ],
)
def test_text_shaped_like_a_secret_is_removed(text):
    assert "SECRET123" not in Redactor().text(text)


def test_known_secrets_are_removed_wherever_they_stand(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "plainwords")
    redact = Redactor(["mongodb://me:a%40bcdef@127.0.0.1/db"])
    assert redact.value({"a": ["plainwords, a@bcdef"], "token": "x"}) == {
        "a": [f"{MARK}, {MARK}"],
        "token": MARK,
    }


def test_ordinary_code_is_left_alone():
    code = "token = tokens[0]\nkey = jax.random.key(0)\nurl = 'ssh://git@example.org/x'\n"
    assert Redactor().text(code) == code


def test_only_the_last_state_of_a_progress_bar_is_kept():
    assert tidy("start\r\n\x1b[32m10%\x1b[0m\r20%\r100%\nend") == "start\n100%\nend"


@given(st.lists(st.text("ab\r\n", max_size=6)))
def test_output_does_not_depend_on_when_it_is_read(pieces):
    transcript = Transcript()
    for piece in pieces:
        transcript.write(piece)
        transcript.text()
    assert transcript.text() == tidy("".join(pieces))


def test_long_output_keeps_its_beginning_and_end():
    transcript = Transcript()
    for number in range(200_000):
        transcript.write(f"line {number}\n")
    text = transcript.text()
    assert len(text) < HEAD_CHARACTERS + TAIL_CHARACTERS + 100
    assert (text[:7], text[-12:], text.count("left out")) == ("line 0\n", "line 199999\n", 1)
