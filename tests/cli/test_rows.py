import pytest

from gateway.cli.rows import read_rows
from gateway.runtime.settings import StartError

EXPECTED = [("Hi", "Hello, café"), ("", "Two\nlines")]
SAVED = {
    "a.jsonl": '{"user": "Hi", "response": "Hello, café"}\n\n{"Text": "Two\\nlines"}\n',
    "a.json": '[\n {"prompt": "Hi", "text": "Hello, café"},\n {"text": "Two\\nlines"}\n]',
    "a.csv": 'user,response\r\nHi,"Hello, café"\r\n,"Two\nlines"\r\n',
    "b.csv": 'Export\n\n User ;RESPONSE\nHi;Hello, café\n;\n;"Two\nlines"\n',
    "no-suffix": 'user\tresponse\nHi\tHello, café\n\t"Two\nlines"\n',
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", SAVED)
def test_files_read_the_same_however_they_were_saved(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(SAVED[name].encode(encoding))
    rows = read_rows(str(tmp_path / name))
    assert [(row.conversation.last_user, row.text) for row in rows] == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "a"}\n{"text": \n', "a.jsonl:2: this row is not JSON"),
        ("a.jsonl", b'{"answer": "a"}', "a.jsonl:1: this row has no 'response'"),
        ("a.csv", b"question,answer\na,b\n", "no column is named 'response'"),
        ("a.csv", b"user,response\na,b,c\n", "a.csv:2: this row has more cells"),
        ("a.csv", b'response\n"open\nnext\n', "a.csv:2: this row is not CSV"),
        ("a.csv", b"user,response\nhello\n", "a.csv:2: this row ends before"),
        ("a.txt", b"one\ncaf\xe9", "a.txt:2: this is not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(StartError, match=message):
        read_rows(str(tmp_path / name))
