//! Takes the logins out of an installer's or git's settings, and leaves every address in force.

use std::borrow::Cow;
use std::sync::LazyLock;

use agentsan_evidence::words::Words;
use regex::Regex;

const SECRET_WORDS: Words =
    Words("_auth authident token password passwd secret extraheader smtppass");

/// A key and its value, on a line of their own or in an inline table.
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    let words = Vec::from_iter(SECRET_WORDS.iter()).join("|");
    let key = format!(r#"(?:^|[{{,])[ \t]*[^\s=#;{{}},]*?(?:{words})[a-z_]*"?[ \t]*[=:][ \t]*"#);
    Regex::new(&format!(r#"(?im)({key})(?:"[^"\n]*"|'[^'\n]*'|[^\r\n]*)"#))
        .expect("a valid pattern")
});
static USER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)(https?://)[^/\s"']+@"#).expect("a valid pattern"));

pub fn without_logins(text: &str) -> String {
    let text = if names_a_secret(text) { PAIR.replace_all(text, "$1\"\"") } else { text.into() };
    without_users(&text).into_owned()
}

/// Only those in URLs.
pub fn without_users(text: &str) -> Cow<'_, str> {
    let may_have_one = |line: &str| line.contains("://") && line.contains('@');
    if text.lines().any(may_have_one) { USER.replace_all(text, "$1") } else { text.into() }
}

pub fn names_a_secret(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| text.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_registry_stays_and_every_login_goes() {
        for (written, kept) in [
            (
                "registry=https://ada:p@w@npm.example.com/\r\n",
                "registry=https://npm.example.com/\r\n",
            ),
            (
                "//npm.example.com:81/:_authToken=abc\nfund=false",
                "//npm.example.com:81/:_authToken=\"\"\nfund=false",
            ),
            ("@a:registry=https://token:81/@a/", "@a:registry=https://token:81/@a/"),
            (
                "registry = { url = 'https://a.example', token = 'b' }",
                "registry = { url = 'https://a.example', token = \"\" }",
            ),
            (
                "npmRegistryServer: https://a.example\n  npmAuthToken: b",
                "npmRegistryServer: https://a.example\n  npmAuthToken: \"\"",
            ),
            (
                "[url \"https://b@a.example/\"]\n\tinsteadOf = ssh://git@a.example/",
                "[url \"https://a.example/\"]\n\tinsteadOf = ssh://git@a.example/",
            ),
        ] {
            assert_eq!(without_logins(written), kept);
        }
    }
}
