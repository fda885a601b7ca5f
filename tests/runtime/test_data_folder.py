import stat

from gateway.runtime.gateway import hash_key, make_private


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_an_open_folder_is_closed_unless_it_holds_other_things(tmp_path):
    for name, content in (("ours", "events.sqlite3"), ("project", "main.py")):
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(0o755)
        (tmp_path / name / content).touch()
        make_private(tmp_path / name)
    assert (mode(tmp_path / "ours"), mode(tmp_path / "project")) == (0o700, 0o755)


def test_the_key_is_made_once_and_is_private(tmp_path):
    assert hash_key(tmp_path) == hash_key(tmp_path)
    assert [(path.name, mode(path)) for path in tmp_path.iterdir()] == [("hash.key", 0o600)]
