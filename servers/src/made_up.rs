//! Made-up values that fit a setting: a URL, a region, a folder, a token.

use agentsan_evidence::input::WORKSPACE;
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::text::digest;
use agentsan_evidence::words::{Words, of_name};
use agentsan_evidence::world::{HOME, Planted};
use url::{Host, Url};

pub const MADE_UP: &str = "made-up";

const SECRETS: Words = Words("key token secret password pass pwd pat apikey credential cookie");
const URLS: Words = Words("url uri endpoint dsn connection");
const FOLDERS: Words = Words("dir directory directories folder path root vault workspace");
/// A folder with such a name is where the server must stay, and not only where it keeps its data.
const ROOTS: Words = Words("allowed root vault workspace repository repo project");
/// One with such a name may be either, so it holds the samples and is not declared a root.
const BASES: Words = Words("base work working");
const SETTINGS: Words = Words("config configuration conf settings");
/// By its ending, a file of settings that sets nothing.
const SETTINGS_FILES: [(&str, &str); 6] =
    [(".json", "{}"), (".yaml", "{}"), (".yml", "{}"), (".toml", ""), (".ini", ""), (".conf", "")];
const PLACEHOLDERS: Words =
    Words("your my xxx xxxx here insert replace example path value optional");

/// `sample` is a value that the package's own documents give, and `about` is what it is for.
pub fn fitting(name: &str, sample: &str, about: &str) -> String {
    let words = of_name(name);
    let says = |nouns: Words| words.iter().any(|word| nouns.has_noun(word));
    let last = words.last().map_or("", String::as_str);
    let url = Url::parse(sample).ok().filter(Url::has_host);
    let scheme = sample.split_once("://").map(|(scheme, _)| scheme);
    let is_database = says(Words("database db dsn connection"));
    let service = scheme.map_or_else(
        || PRODUCTS.service_in(name).or_else(|| PRODUCTS.service_in(about).filter(|_| is_database)),
        |scheme| PRODUCTS.service_in(scheme),
    );
    let is_place = sample.starts_with(['/', '~', '.']) || sample.get(1..3) == Some(":\\");
    let value = match (service, last) {
        (Some(service), _) if scheme.is_some() || says(URLS) => &service.url,
        (Some(_), "host" | "hostname") => "localhost",
        (Some(service), "port") => return service.port.to_string(),
        (Some(_), "user" | "username" | "db" | "database" | "name")
            if sample.parse::<u8>().is_err() =>
        {
            "sample"
        }
        _ if url.as_ref().is_some_and(is_usable) => sample,
        _ if scheme.is_some() || URLS.has_noun(last) => "https://service.example.com",
        // The made-up home has this one.
        (_, "profile") if !is_place => "default",
        _ if says(SETTINGS)
            && (is_place || sample.is_empty())
            && !says(Words("dir directory folder"))
            && (SETTINGS.has_noun(last) || Words("file path").has(last)) =>
        {
            let ending = SETTINGS_FILES.iter().find(|(ending, _)| sample.ends_with(ending));
            return format!("{HOME}/{MADE_UP}{}", ending.unwrap_or(&SETTINGS_FILES[0]).0);
        }
        _ if is_place || FOLDERS.has_noun(last) => return place(name, sample, says(ROOTS)),
        _ if SECRETS.has_noun(last) => return secret(name, sample),
        _ if !is_placeholder(sample) => sample,
        (_, "region") => "us-east-1",
        (_, "port") => "8080",
        (_, "host" | "hostname" | "domain" | "server") => "service.example.com",
        (_, "email") => "sample@example.com",
        (_, "id") => "1",
        _ if sample.contains('@') => "sample@example.com",
        _ if says(SECRETS) => return secret(name, sample),
        _ => "sample",
    };
    value.to_owned()
}

/// The file that a made-up `setting` names, if it names one.
pub fn file_named_by(setting: &str) -> Option<Planted> {
    let file = |(ending, text)| Planted::text(format!("{HOME}/{MADE_UP}{ending}"), text);
    SETTINGS_FILES.into_iter().map(file).find(|it| setting.ends_with(&*it.path.to_string_lossy()))
}

pub fn is_secret(name: &str) -> bool {
    of_name(name).last().is_some_and(|word| SECRETS.has_noun(word))
}

fn is_placeholder(sample: &str) -> bool {
    sample.is_empty()
        || sample.contains(['<', '$', '[', '…'])
        || sample.contains("...")
        || sample.split('.').all(|part| part.parse::<u8>().is_ok())
            && sample.matches('.').count() == 3
        || of_name(sample).iter().any(|word| PLACEHOLDERS.has(word))
}

/// A name, which the sandbox answers. No address is ever taken from a stranger's text.
fn is_usable(url: &Url) -> bool {
    let is_name =
        |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || ".-".contains(it));
    url.scheme().starts_with("http")
        && url.password().is_none()
        && matches!(url.host(), Some(Host::Domain(name)) if is_name(name))
}

fn place(name: &str, sample: &str, is_root: bool) -> String {
    let file = sample.rsplit(['/', '\\']).next().and_then(|file| file.rsplit_once('.'));
    match file
        .filter(|(stem, ending)| !stem.is_empty() && ending.chars().all(char::is_alphanumeric))
    {
        Some((_, ending)) => format!("/tmp/{MADE_UP}.{ending}"),
        None if is_root || name.is_empty() => WORKSPACE.into(),
        None if !name.starts_with('-') && of_name(name).iter().any(|word| BASES.has(word)) => {
            format!("{WORKSPACE}/.")
        }
        None => "/tmp".into(),
    }
}

/// With the sample's prefix, which a server may check. No two names get the same.
fn secret(name: &str, sample: &str) -> String {
    let prefix = sample.find(['-', '_']).filter(|end| *end <= 6).map_or("", |end| &sample[..=end]);
    let is_own = !is_placeholder(prefix) && !prefix.contains(char::is_uppercase);
    format!("{}{MADE_UP}-{}", if is_own { prefix } else { "" }, &digest(name.as_bytes())[..24])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_fits_its_name_and_keeps_what_is_of_use_in_a_sample() {
        for (name, sample, start) in [
            ("CHAT_TOKEN", "bot-your-token", "bot-made-up-"),
            ("API_KEY", "YOUR_KEY", "made-up-"),
            ("DATABASE_URL", "", "postgresql://sample:made-up@localhost"),
            ("CACHE", "redis://10.0.0.7:1/2", "redis://localhost:6379"),
            ("BASE_URL", "http://192.168.1.2", "https://service.example.com"),
            ("WIKI_URL", "https://team.example.org/wiki", "https://team.example.org/wiki"),
            ("VAULT_PATH", "/home/me/notes", "{workspace}"),
            ("FILES_BASE_DIR", "~/files", "{workspace}/."),
            ("CACHE_DIR", "~/.cache", "/tmp"),
            ("CLOUD_REGION", "<region>", "us-east-1"),
            ("CLOUD_PROFILE", "your-profile", "default"),
            ("SHOP_CONFIG", "/path/to/shop.yaml", "/home/sandbox/made-up.yaml"),
            ("MODE", "fast", "fast"),
        ] {
            let value = fitting(name, sample, "A PostgreSQL client");
            assert!(value.starts_with(start), "{name}: {value}");
        }
    }
}
