import pytest

from bulma_bus.masking import masked

# Put together here, so that no scanner takes this file for a leak.
RANDOM = "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("", "-----BEGIN RSA " + f"PRIVATE KEY-----\n{RANDOM}\n-----END RSA PRIVATE KEY-----", " and more"),
        ("cut off: ", "-----BEGIN OPENSSH " + f"PRIVATE KEY-----\n{RANDOM}", ""),
        *(
            ("use ", prefix + RANDOM, ".")
            for prefix in ("ghp_", "github_pat_", "glpat-", "sk-ant-api03-", "sk_live_", "xoxb-1", "AIza", "npm_")
        ),
        *((before, prefix + RANDOM, "") for before in ("KEY_", "a\\n", "key") for prefix in ("ghp_", "sk-", "npm_")),
        ("ID_", "AKIA" + RANDOM[:16].upper(), "_prod"),
        ("jwt_", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}", ""),
        ("", "AKIA" + RANDOM[:16].upper(), ""),
        ("Authorization: Bearer ", RANDOM, ""),
        ("", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}", " "),
        ("postgres://app:", "p@ss", "@db.example.com/app"),
        ("?password=", "swordfish", "&user=a"),
        ("DB_PASSWORD = ", '"swordfish"', ""),
        ('{"api_key": ', f'"{RANDOM}"', "}"),
        *((before, "hunter22", "\n") for before in ("password: ", "**Password:** ", "DB_PASS=", "mysql --password ")),
        ("password: ", "`hunter22`", ""),
        ("'password' => ", "'swordfish'", ""),
        ("Authorization: Basic ", RANDOM, ""),
    ],
)
def test_a_secret_is_masked_and_nothing_else(before, secret, after):
    text = masked(before + secret + after)
    assert (
        text.startswith(before + "[masked ")
        and text.endswith("]" + after)
        and secret[-6:] not in text.removesuffix(after)
    )


@pytest.mark.parametrize(
    "text",
    [
        "Reset the password: it expires monthly. The secret: keep functions short.",
        "connect(password=password, token=self.token, secret=get_secret(), api_key=os.environ['KEY'])",
        "token=oauth2_token, password: argon2id, password: 1Password, first_pass=True, use --password to set it",
        "def login(password: str, token: Token | None = None): assert password == other",
        "password=$DB_PASSWORD password=<yours> password='***' postgres://app:${PASSWORD}@db max_token=4096",
        "https://example.com:8080/a@b git@example.com:acme/app.git sk-learn-is-not-a-token-at-all",
        "task-6284f1e8ea30ea41a93c8b9a89c0ba5313eee1f0 disk-0123456789abcdef0123456789abcdef pnpm_config_registry",
        "A key file begins with -----BEGIN PRIVATE KEY----- and commit 6284f1e8ea30ea41a93c8b9a89c0ba5313eee1f0.",
    ],
)
def test_prose_and_code_are_left_alone(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    "piece", ["a", "eyJ", "_eyJ", "sk-", "://a:", "password ", "token:", "Bearer a", "-----BEGIN "]
)
def test_a_long_run_of_near_misses_comes_back(piece):
    # At this size a quadratic pattern would take hours.
    assert masked(text := piece * (1_000_000 // len(piece))) == text
