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


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"image": "art/a.png", "audio": ["data:audio/wav;base64,c291bmQ="]}'),
        ("a.csv", 'Image,audio\nart/a.png,"data:audio/wav;base64,c291bmQ"\n'),
        ("b.csv", 'response,image,audio\nLook, art/a.png,"data:audio/wav;base64,c291bmQ="\n'),
    ],
)
def test_a_row_names_media_beside_its_file_or_as_a_data_url(tmp_path, name, content):
    (tmp_path / "art").mkdir()
    (tmp_path / "art/a.png").write_bytes(b"picture")
    (tmp_path / name).write_text(content)
    (row,) = read_rows(str(tmp_path / name))
    assert [(piece.media, piece.mime, piece.data) for piece in row.media] == [
        ("image", "image/png", b"picture"),
        ("audio", "audio/wav", b"sound"),
    ]


def test_a_media_file_is_one_row(tmp_path):
    (tmp_path / "clip.MP4").write_bytes(b"\xff\x00")
    (row,) = read_rows(str(tmp_path / "clip.MP4"))
    assert (row.text, row.media[0].media, row.media[0].data) == ("", "video", b"\xff\x00")


def test_a_text_row_may_use_the_media_keys_for_something_else(tmp_path):
    row = '{"text": "a", "image": "python:3.12", "audio": true, "video": "https://v.test/a.mp4"}'
    (tmp_path / "a.jsonl").write_text(row)
    assert read_rows(str(tmp_path / "a.jsonl"))[0].media == ()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"text": "a", "image": "gone.png"}', r":1: cannot read the image .*gone.png: No such"),
        ('{"image": "https://pictures.test/a.png"}', "never fetched"),
        ('{"audio": "data:audio/wav;base64,???"}', "not valid base64"),
        ('{"video": "."}', "not a file"),
        ('{"video": 3}', "should be a path or a data URL"),
    ],
)
def test_media_that_cannot_be_read_is_refused(tmp_path, row, message):
    (tmp_path / "a.jsonl").write_text(row)
    with pytest.raises(StartError, match=message):
        read_rows(str(tmp_path / "a.jsonl"))
