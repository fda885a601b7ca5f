"""`--preset` on the command line."""

import pytest

from gateway.policy.loading import preset_text
from gateway.runtime.settings import PRESETS, Settings
from tests.support.running import scoregate


@pytest.mark.parametrize("preset", PRESETS)
def test_init_writes_the_preset_as_a_policy_that_check_accepts(tmp_path, preset):
    assert scoregate("init", "--preset", preset, cwd=tmp_path).returncode == 0
    assert (tmp_path / "scoregate.yaml").read_text() == preset_text(preset)
    assert "scoregate.yaml is valid, in shadow mode" in scoregate("check", cwd=tmp_path).stdout


@pytest.mark.parametrize("command", [["init"], ["run"], ["exec", "--", "true"]])
def test_an_unknown_preset_is_refused_with_the_known_ones(tmp_path, command):
    result = scoregate(command[0], "--preset", "../built_in", *command[1:], cwd=tmp_path)
    assert result.returncode == 2
    assert "--preset should be coding-agent or support-bot." in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", [["run"], ["exec", "--", "true"]])
def test_a_preset_with_a_file_is_refused(tmp_path, command):
    flags = ("--preset", "support-bot", "--config", "p.yaml")
    result = scoregate(command[0], *flags, *command[1:], cwd=tmp_path)
    assert (result.returncode, "scoregate init --preset support-bot" in result.stderr) == (2, True)


def test_a_flag_that_names_the_policy_wins_over_either_variable():
    variables = {"SCOREGATE_CONFIG": "a.yaml", "SCOREGATE_PRESET": "support-bot"}
    by_preset = Settings.from_variables(variables, {"preset": "coding-agent"})
    by_file = Settings.from_variables(variables, {"config": "b.yaml"})
    assert (by_preset.preset, by_preset.config) == ("coding-agent", None)
    assert (by_file.preset, str(by_file.config)) == (None, "b.yaml")


def test_a_preset_wins_over_the_policy_in_the_folder(tmp_path):
    (tmp_path / "scoregate.yaml").write_text("broken: [")
    flags = ("--port", 0, "--preset", "coding-agent", "--enforce")
    result = scoregate("exec", *flags, "--", "true", cwd=tmp_path)
    assert result.returncode == 0
    assert "the coding-agent preset, in enforce mode" in result.stderr
