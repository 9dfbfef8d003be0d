import pytest

from pehra.errors import PehraError
from pehra.settings import Settings, load_settings


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("PEHRA_LABELS_WAIT", "PEHRA_LABELS__WAIT"),
        ("PEHRA_LABEL__WAIT", "PEHRA_LABELS__WAIT"),
        ("PEHRA_SECRETS", "PEHRA_SECRET"),
        ("pehra_secret_key", "PEHRA_SECRET"),
        ("PEHRA_SERCET", "PEHRA_SECRET"),
        ("PEHRA_TIME_ZONE", "PEHRA_TIMEZONE"),
        ("PEHRA_KAFKA_CLIENT_SASL_PASSWORD", "PEHRA_KAFKA__CLIENT"),
    ],
)
def test_a_misspelt_variable_is_refused_without_its_value(monkeypatch, typed, meant):
    monkeypatch.setenv(typed, "hunter2")
    with pytest.raises(PehraError, match=f"{typed.upper()} is not one. Is it {meant}") as refusal:
        load_settings()
    assert "hunter2" not in str(refusal.value)


def test_the_variables_of_a_deployment_are_let_be(monkeypatch):
    for name, value in {
        "PEHRA_VERSION": "1.0",
        "PEHRA_CONFIG": "pehra.toml",
        "PEHRA_SERVICE_HOST": "10.0.0.1",
        "PEHRA_METRICS_PORT": "tcp://10.0.0.1:9464",
        "PEHRA_METRICS_PORT_9464_TCP_PROTO": "tcp",
    }.items():
        monkeypatch.setenv(name, value)
    assert load_settings() == Settings()


@pytest.mark.parametrize("content", [b"a key", b"a key\n", b"\xef\xbb\xbfa key\r\n"])
def test_a_secret_file_gives_the_same_secret_as_its_text(tmp_path, monkeypatch, content):
    (tmp_path / "secret").write_bytes(content)
    monkeypatch.setenv("PEHRA_SECRET_FILE", str(tmp_path / "secret"))
    assert load_settings().secret.get_secret_value() == "a key"
    with pytest.raises(PehraError, match="not both"):
        load_settings(options={"secret": "another"})


@pytest.mark.parametrize(
    ("content", "why"), [(None, "No such file"), (b"\n", "empty"), (b"\xff\xfe", "UTF-8")]
)
def test_a_secret_file_that_holds_no_secret_is_refused(tmp_path, content, why):
    if content:
        (tmp_path / "secret").write_bytes(content)
    with pytest.raises(PehraError, match=why):
        load_settings(options={"secret_file": tmp_path / "secret"})


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ('kafka.prefix = "a b"', "kafka.prefix: it must be up to 40 letters"),
        ('kafka.shadow = "a.b"', "kafka.shadow: it must be 1 to 40 letters"),
        ('topics.scores = "scores\\n"', "topics.scores: it must be 1 to 200 letters"),
        ('input.currency = "rupee"', "input.currency: it must be a code of three letters"),
        ('aggregates = [{name = "1h", by = "payer", op = "count", window = "1h"}]', "with a letter first"),
        ("x = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_settings_file_is_refused_in_words(tmp_path, written, said):
    (tmp_path / "pehra.toml").write_text(written)
    with pytest.raises(PehraError, match=said):
        load_settings(tmp_path / "pehra.toml")
