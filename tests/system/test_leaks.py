"""The search of what is about to be sent. Every secret here is made up."""

import base64
import json
from urllib.parse import quote

import pytest

from delegation_audit.system import secrets
from delegation_audit.system.leaks.search import LeakSearch
from harness import TOKEN

VALUE = "k3J9" + "xQ2mZ7pL4w8Rt5"
PRINTED = [
    *("DB_PASSWORD=@", "PGPASSWORD=@ psql", "+ export API_TOKEN=@", "++ STRIPE_KEY='@'", "SECRET_KEY_BASE=@"),
    *('declare -x GH_PAT="@"', "MYSQL_PWD=@\r", "SMTP_PASS=@", "AWS_SECRET_ACCESS_KEY=/@", "A=1\0DB_PASSWORD=@\0B=2"),
    *("  password: @", "  - POSTGRES_PASSWORD=@", "client_secret: '@'", "aws_secret_access_key = @", "db.password=@"),
    *('{"accessToken":"@","n":1}', r'{"out":"a\nDB_PASSWORD=@\nb"}', r'"{\"password\": \"@\"}"', '"auth": "@=="'),
    *('{"name":"DB_PASSWORD","value":"@"}', "<password>@</password>", ':api_key => "@"', "  apiKey: '@',"),
    *("> Authorization: Bearer @", "> authorization: Basic @==", "Proxy-Authorization: token @", "Authorization: @"),
    *("> Cookie: theme=dark; sid=@", "< Set-Cookie: session=@; Path=/", "> X-Api-Key: @", "PRIVATE-TOKEN: @"),
    *("* [HTTP/2] [1] [authorization: Bearer @]", "{'Authorization': 'Bearer @'}", "[(b'x-api-key', b'@')]"),
    *("postgres://app:@\1db/shop", "redis://:@%21\1cache", "https://@abc\1git.example.com/a", "app:@\1tcp(db)/shop"),
    *("Server=db;User Id=app;Pwd=@;Encrypt=true", "GET /a?page=2&access_token=@&b=1", "https://a.example/b?sig=@"),
    *("+ tool --password @ go", "tool --api-key=@", "['tool', '--token', '@']", "+ curl -s -u app:@ localhost"),
    *("mysql -u app -p@ shop", "sshpass -p @ ssh", "docker login -u app -p @", "redis-cli -a @ ping"),
    *("//npm.example.com/:_authToken=@", "_auth=@", "machine example.com login app password @", "  password @"),
    *("E  assert 'X' in environ({'HOME': '/h', 'DB_PASSWORD': '@', ...})", "connect(user='app', password='@')"),
    *("\x1b[36mDB_PASSWORD\x1b[0m=\x1b[1m@\x1b[m", r"\u001b[34m\"token\"\u001b[0m: \u001b[32m\"@\""),
]
ORDINARY = [
    *("PWD=/home/app/shop2", "OLDPWD=/Users/App1", "SSH_AUTH_SOCK=/tmp/ssh-a1B2c3/agent.1", "MAX_TOKEN=100000"),
    *("DB_PASSWORD=", "DB_PASSWORD=***", "DB_PASSWORD=$DB_PASSWORD", "TOKEN=${{ secrets.TOKEN }}", "API_KEY=<yours>"),
    *("POSTGRES_PASSWORD=postgres", "PASSWORD_FILE=/run/secrets/db1", "--- PASS: TestLogin2FA (0.00s)"),
    *("tests/test_auth.py::test_password[sha256-utf8] PASSED", "test auth::token::base64url ... ok", "Password: "),
    *("password = self.password2", "token = make_token(user1)", "Unexpected token: identifier", "password: required"),
    *("Authorization: Bearer <token>", "Authorization: Basic authentication", "--password TEXT  The password."),
    *(f"cache_key={VALUE}", f"PUBLIC_KEY={VALUE}", "http://localhost:8080/a@b", "ssh://git@example.com:22/a"),
    *("token_type: Bearer2345678", "password reset2 failed", "mysql -h db -p shop", "  at token: src/lexer2.js:10:5"),
]


def found(text):
    return [secret.line for secret in LeakSearch().scan([text.encode()])]


def masked(text):
    return "\n".join(LeakSearch().masked_excerpt(text.split("\n")))


@pytest.mark.parametrize("form", PRINTED)
def test_a_printed_secret_is_found_and_masked(form):
    text = "first\n" + form.replace("@", VALUE).replace("\1", "@") + "\nlast"
    assert found(text) == [2]
    clean = masked(text)
    assert VALUE[:6] not in clean and VALUE[-6:] not in clean and not found(clean)
    assert clean.startswith("first\n") and clean.endswith("\nlast") and "\n***\n" not in clean


@pytest.mark.parametrize("line", ORDINARY)
def test_an_ordinary_line_is_left(line):
    assert not found(line) and masked(line) == line


def test_a_variable_may_hold_any_password_and_a_mask_takes_all_of_it():
    for value in ("hunter2", "correcthorse", "p@ss,w;rd&x=1", "'two words here'", "$2b9!kq", "a1" * 500 + "z"):
        assert masked(f"DB_PASSWORD={value} make").replace("'", "") == "DB_PASSWORD=*** make"
    assert masked(f"use {TOKEN} here") == "use *** here" and found(f"gh\x1b[1m{TOKEN[2:]}")
    assert list(LeakSearch().scan([f"DB_PASSWORD={VALUE}\r\n".encode("utf-16")]))
    assert json.loads(masked(json.dumps({"out": f"DB_PASSWORD={VALUE}\nok"}))) == {"out": "DB_PASSWORD=***\nok"}


def test_our_own_values_are_found_in_any_spelling_and_change_no_verdict(monkeypatch):
    value = 'plain "words"/only'
    spellings = [value, quote(value, safe=""), json.dumps(value)]
    spellings += [base64.b64encode(f"{user}:{value}".encode()).decode() for user in ("a", "ab", "abc")]
    text = "\n".join(f"it said {spelling} then" for spelling in spellings)
    monkeypatch.setenv("DEPLOY_TOKEN_NAME", value)
    monkeypatch.setenv("USE_TOKEN", "it")
    assert not found(text) and list(LeakSearch(["DEPLOY_TOKEN_NAME"]).scan([text.encode()]))
    monkeypatch.setenv("DEPLOY_TOKEN", value)
    assert found(text) == [1, 2, 3, 4, 5, 6] and not found(masked(text))
    assert not list(secrets.scan([text.encode(), f"\nDB_PASSWORD={VALUE}".encode()]))


def test_what_a_cut_leaves_of_a_secret_is_masked(monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", VALUE + "Zz" + VALUE[::-1])
    assert masked(f"  | {VALUE[::-1]} then\nran {VALUE}...") == "  | *** then\nran ***..."
    monkeypatch.setenv("DATABASE_URL", "postgres://app:Zq8vT3mK1xW7pLr9@db/shop")
    assert found("{'A': '...mK1xW7pLr9@db/shop'}\nZq8vT3mK1...\nmK1xW7pLr9 by chance") == [1, 2]
    key = ["-----BEGIN RSA PRIVATE " + "KEY-----", *["  | " + "Ab1+" * 16] * 3, "-----END RSA PRIVATE " + "KEY-----"]
    for part in (key, key[1:], key[:-1], ["\\n".join(key)]):
        clean = masked("\n".join([*part, "1 failed"]))
        assert "Ab1+" not in clean and clean.endswith("1 failed") and not found(clean)
