import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchmatrix.store import privacy
from torchmatrix.util.digest import digest

HOME = "/srv/people/zoë k"


@pytest.fixture(autouse=True)
def home(monkeypatch):
    monkeypatch.setenv("HOME", HOME)


@pytest.mark.parametrize(
    "text",
    [
        "HF_TOKEN=s3cr3t",
        "export AWS_SECRET_ACCESS_KEY='s3cr3t'",
        "environ({'WANDB_API_KEY': 's3cr3t', 'A': 'b'})",
        '{"password": "s3cr3t"}',
        "DB_PASSWORD: s3cr3t",
        "fetching https://me:s3cr3t@index.example/simple",
        "https://s3cr3t@git.example/x",
        "GET /f.whl?a=1&X-Amz-Signature=s3cr3t&b=2",
        "Authorization: Bearer s3cr3t",
        "--api-key=s3cr3t",
        "train.py --hf-token s3cr3t --lr 3",
        "['--token', 's3cr3t']",
        "password: s3cr3t user: me",
        'PASSWORD="two s3cr3t"',
        "https://me:pa/s3cr3t@index.example/x",
        "\x1b[33mAPI_KEY\x1b[0m=\x1b[32ms3cr3t",
    ],
)
def test_what_looks_like_a_secret_is_hidden(text):
    assert "s3cr3t" not in privacy.scrub(text)
    assert privacy.scrub(privacy.scrub(text)) == privacy.scrub(text)


@pytest.mark.parametrize(
    "text",
    [
        "TOKENIZERS_PARALLELISM=false max_tokens=512 eos_token=</s> key=lambda x: x",
        "KeyError: 'token'",
        "--eos-token x --password --next http://host:80/a@b \x1b[1mbold\r",
        "if password == other:",
        "/usr/root/x /rooted /srv/people/zoë kx/y /srv/people/zoë k.old",
    ],
)
def test_everyday_text_stays(text):
    assert privacy.scrub(text) == text


@pytest.mark.parametrize("piece", ["a_", "-", "://a:", "abc..."])
def test_a_long_line_that_almost_looks_secret_is_got_through(piece):
    privacy.learn({"MY_TOKEN": "qx7-zebra"})
    assert privacy.scrub(text := "--" + piece * 20_000) == text


def test_home_is_hidden_wherever_it_stands():
    text = f'File "{HOME}/a.py", /cell/trial/work{HOME}/b and {HOME}.'
    assert privacy.scrub(text) == 'File "~/a.py", /cell/trial/work~/b and ~.'


def test_a_declared_secret_is_hidden_without_its_name_but_our_own_words_read_back():
    privacy.learn({"MY_TOKEN": "qx7-zebra", "OTHER": "visible-value", "A_PASSWORD": "faithful"})
    assert privacy.scrub("got qx7-zebra, visible-value") == "got [secret], visible-value"
    privacy.learn({"USE_AUTH": "true"})
    assert privacy.scrub("amp is true") == "amp is true"
    assert privacy.scrub_data({"tier": "faithful"}) == {"tier": "faithful"}


@pytest.mark.parametrize(
    "text",
    ["x hf_AbCd\x1b[0mEf\\GhIjK", "x hf_AbCdEf...", repr("hf_AbCdEf\\GhIjK"), "'hf_AbC... y"],
)
def test_a_declared_secret_is_hidden_when_coloured_cut_or_quoted(text):
    privacy.learn({"HF_TOKEN": "hf_AbCdEf\\GhIjK"})
    assert "hf_" not in privacy.scrub(text)


def test_roots_home_is_hidden_in_a_compilers_output(monkeypatch):
    monkeypatch.setenv("HOME", "/root")
    assert privacy.scrub("\x1b[1m/root/a.c: cc -I/root/inc") == "~/a.c: cc -I~/inc"


def test_a_secret_argument_is_read_from_the_shell():
    command = "run my.py -- --password hunter88 --hf-token=hf_1234"
    expected = 'run my.py -- --password "$PASSWORD" --hf-token="$HF_TOKEN"'
    assert privacy.scrub_command(command) == expected


def test_two_secret_values_of_an_axis_stay_two_and_read_the_same_everywhere():
    one, two = (privacy.scrub_data({"env.API_KEY": value})["env.API_KEY"] for value in "ab")
    assert one != two and digest("a")[:4] not in one
    culprit = privacy.scrub_data({"axis": "env.API_KEY", "good": "a", "bad": "b"})
    assert (culprit["good"], culprit["bad"]) == (one, two)
    assert privacy.scrub_data({"env.API_KEY": one}) == {"env.API_KEY": one}


def test_a_scrubbed_command_runs_as_before():
    privacy.learn({"MY_TOKEN": "qx7-zebra"})
    command = (
        f"true '{HOME}' && printf '%s\\n' '{HOME}/my data' 'param.d={HOME}/x' env.API_KEY=k"
        " 'use qx7-zebra $now'"
    )
    scrubbed = privacy.scrub_command(command)
    assert not any(part in scrubbed for part in ("zoë", "zebra", "=k"))
    assert privacy.scrub_command(scrubbed) == scrubbed
    env = {"HOME": HOME, "MY_TOKEN": "qx7-zebra", "API_KEY": "k"}
    before, after = (subprocess.check_output(c, shell=True, env=env) for c in (command, scrubbed))
    assert before == after


@given(st.text(st.sampled_from("ab_=:/@'\" \n$~"), max_size=30), st.sampled_from(["", HOME]))
def test_home_never_survives_in_any_field(text, more):
    data = privacy.scrub_data({"command": f"{text} '{HOME}/x' {more}", "root": f"{text}{HOME}/"})
    assert HOME not in data["command"] + data["root"]
