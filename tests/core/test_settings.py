"""Settings, places and the nullray fallback."""

import pytest

from ferrule.config.document import read_document
from ferrule.contracts.errors import FerruleError
from tests.support.user import write


def test_a_flag_beats_a_variable_which_beats_the_file(user):
    write(user.config_dir / "config.toml", "\ufeffmax_steps = 1\r\nperms = 'allow'\r\n")
    assert user.config().settings.max_steps == 1
    assert user.config({"FERRULE_MAX_STEPS": "2"}).settings.max_steps == 2
    settings = user.config({"FERRULE_MAX_STEPS": "2"}, max_steps="3").settings
    assert (settings.max_steps, settings.perms) == (3, "allow")


def test_a_bad_entry_spares_the_rest_and_an_unknown_key_warns(user):
    write(user.config_dir / "config.toml", "max_steps = 'x'\nperm = 'yolo'\ntimeout = 9\n")
    config = user.config()
    assert (config.settings.max_steps, config.settings.timeout) == (100, 9)
    assert "must be a whole number" in config.warnings[0]
    assert "line 1: max_steps" in config.warnings[0]
    assert "line 2: unknown key 'perm'" in config.warnings[1]
    assert "Did you mean 'perms'" in config.warnings[1]


def test_a_choice_may_have_any_case_and_a_repeatable_flag_adds(user):
    settings = user.config({"FERRULE_PERMS": "Allow", "FERRULE_ALLOW": "a"}, allow=["b"]).settings
    assert (settings.perms, settings.allow) == ("allow", ("b", "a"))


def test_what_would_have_no_effect_is_named(user):
    user.write(".ferrule/config.toml", "perms = 'yolo'")
    user.write(".ferrule/skills/a.md", "A skill.")
    env = {
        "FERRULE_SANDBOX_NETWORK": "off",
        "FERRULE_OF_MY_OWN": "1",
        "FERRULE_SANDBOX_EXTRA_RW": "~/absent",
        "FERRULE_HEARTBEAT": "soon",
    }
    said = user.run("doctor", "--allow", "echo 'x", env=env).stdout
    for text in (
        "config.toml is not read",
        ".agents/skills",
        "Did you mean FERRULE_SANDBOX_NET?",
        "absent does not exist",
        "'soon' is not a duration",
        "quote is not closed",
    ):
        assert said.count(text) == 1, text
    assert "OF_MY_OWN" not in said


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"gate = 1\nperms = ask\n", "line 2"),
        (b"a = 1\n# caf\xe9\n", "line 2: not UTF-8"),
        (b"sandbox = 'strikt'\n", "warn, strict or off"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(user, content, said):
    path = write(user.config_dir / "config.toml", content)
    stderr = user.run("-p", "go", code=2).stderr
    assert str(path) in stderr and said in stderr


def test_json_may_hold_comments_and_trailing_commas(tmp_path):
    assert read_document(write(tmp_path / "a", '\ufeff{\r// why\r"a": [1,],\r}')).value == {
        "a": [1]
    }
    with pytest.raises(FerruleError, match="line 3"):
        read_document(write(tmp_path / "a", '{\n"a": 1\n"b": 2}'))
    with pytest.raises(FerruleError, match="deeper than 64"):
        read_document(write(tmp_path / "a", '{"a":' + "[" * 10_000))


def test_nullray_twins_are_read_where_ours_are_missing(user):
    write(user.home / ".config/nullray/config.toml", "max_steps = 7")
    twin = user.write(".nullray/hooks.json", {})
    config = user.config({"NULLRAY_GATE": "1", "NULLRAY_PERMS": "yolo", "FERRULE_PERMS": "allow"})
    assert (config.settings.max_steps, config.settings.gate) == (7, 1)
    assert config.settings.perms == "allow"
    assert config.places.project_file("hooks.json") == twin
    assert config.places.project_target("hooks.json").parent.name == ".ferrule"
    assert "todos/" in (user.workspace / ".ferrule/.gitignore").read_text()


def test_xdg_variables_are_honoured_and_state_is_private(user, model):
    model.script("ok")
    user.run("-p", "go", env={"XDG_STATE_HOME": str(user.home / "s")})
    made = [user.home / "s/ferrule", *(user.home / "s/ferrule").rglob("*")]
    assert any(path.suffix == ".jsonl" for path in made)
    assert not any(path.stat().st_mode & 0o077 for path in made)


def test_workspace_files_are_not_used_through_a_link_that_leaves(user):
    (user.workspace / ".ferrule").symlink_to(user.home)
    for use in (user.config().places.project_file, user.config().places.project_target):
        with pytest.raises(FerruleError, match="symlink"):
            use("hooks.json")
    assert not list(user.home.iterdir())


def test_doctor_names_faults_with_their_fixes(user):
    write(user.config_dir / "config.toml", "colour = 1")
    user.write(".ferrule/harnesses.json", {"mine": {"bin": "true"}})
    findings = user.json(
        "doctor", env={"FERRULE_MODEL": "nope/x", "FERRULE_BASE_URL": None}, code=1
    )
    text = str(findings)
    assert {"model", "sandbox", "trust", "config"} <= {finding["topic"] for finding in findings}
    assert "PROVIDER/NAME" in text and "colour" in text and "ferrule trust" in text
