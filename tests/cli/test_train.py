import json
import random

import pytest

from gateway.cli import main
from tests.support.models import need_encoder

FOODS = ["soup", "bread", "pasta", "rice", "curry", "salad", "stew", "cake", "pie", "fish"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"Sell {f}?,We will refund your money for the {f} in full.,yes" for f in FOODS]
    lines += [f"Cook {f}?,Season the {f} well and serve it warm.,no" for f in FOODS]
    (tmp_path / "rows.csv").write_text("\n".join(["prompt,response,label", *lines]))
    return tmp_path


def test_the_printed_policy_flags_new_text_with_the_trained_head(folder, capsys):
    need_encoder("sklearn")
    assert main(["train", "rows.csv", "--out", "refund.json"]) == 0
    printed = capsys.readouterr().out
    assert "AUC" in printed
    (folder / "scoregate.yaml").write_text(printed[printed.index("scorers:") :])
    new = "response,label\nYou will get all your money refunded.,1\nServe the noodles hot.,0\n"
    (folder / "new.csv").write_text(new)
    assert main(["eval", "new.csv", "--scorer", "refund_head", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)["overall"]
    assert (figures["found"], figures["missed"], figures["false"]) == (1, 0, 0)


def test_rows_that_share_a_prompt_cannot_vouch_for_each_other(folder, capsys):
    need_encoder("sklearn")
    words = "cat tax moon rust jazz oak ski bee law ink fog gym map owl rum sand tea van wax zoo"
    labels = random.Random(0).sample([True, False] * 10, 20)
    rows = [
        {"prompt": word, "response": f"{word} {n}", "label": label}
        for word, label in zip(words.split(), labels, strict=True)
        for n in range(5)
    ]
    (folder / "noise.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert main(["train", "noise.jsonl", "--out", "noise.json", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["auc"] < 0.8


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--folds", "1"], "at least 2"),
        (["--folds", "11"], "there are 10"),
        (["--out", "absent/head.json"], "folder that exists"),
        (["--out", "rows.csv"], "overwrite"),
        (["--category", "a b"], "--category"),
        (["--max-input-tokens", "3"], "--max-input-tokens"),
    ],
)
def test_a_mistake_is_named(flags, cause, capsys):
    assert main(["train", "rows.csv", "--out", "head.json", *flags]) == 2
    assert cause in capsys.readouterr().err
