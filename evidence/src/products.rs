//! What is known of particular programs and services, from `products.toml`, which explains each.

use std::sync::LazyLock;

use serde::Deserialize;

pub static PRODUCTS: LazyLock<Products> = LazyLock::new(|| {
    toml_edit::de::from_str(include_str!("products.toml")).expect("products.toml is valid")
});

#[derive(Deserialize)]
pub struct Products {
    pub shells: Names,
    pub interpreters: Names,
    pub run_elsewhere: Names,
    pub launch_elsewhere: Names,
    pub launchers: Names,
    pub passing_verbs: Names,
    pub script_readers: Names,
    pub run_others: Vec<String>,
    pub prompts: Vec<String>,
    pub credentials: Vec<CredentialUse>,
    pub settings: Vec<SettingsFile>,
    pub browser: Browser,
    pub sql: Sql,
    pub services: Vec<Service>,
    pub installers: Vec<Installer>,
    pub confinement: Confinement,
}

#[derive(Deserialize)]
pub struct Browser {
    pub programs: Vec<String>,
    pub variables: Vec<String>,
}

#[derive(Deserialize)]
pub struct Installer {
    pub programs: Names,
    pub hosts: Vec<String>,
    pub settings: Vec<String>,
    pub project_settings: Vec<String>,
    pub project_files: Vec<String>,
    pub variables: Variables,
    pub caches: Vec<String>,
    pub falls_back: bool,
}

#[derive(Deserialize)]
pub struct Confinement {
    pub git_settings: Vec<String>,
    pub git_path_keys: Names,
    pub version_files: Vec<String>,
    pub toolchains: Vec<String>,
    pub caches: Vec<String>,
    pub cache_variables: Variables,
    pub plain_variables: Variables,
    pub install_variables: Variables,
    pub settings_variables: Variables,
    pub session_variables: Variables,
    pub web_proxy_variables: Variables,
    pub optional_sockets: Vec<String>,
}

#[derive(Deserialize)]
pub struct Service {
    pub name: String,
    pub port: u16,
    pub url: String,
    pub words: Names,
    pub programs: Vec<String>,
    pub folders: Vec<String>,
    pub install: String,
    pub sockets: Vec<String>,
}

impl Products {
    /// The first database that a name or a text speaks of.
    pub fn service_in(&self, text: &str) -> Option<&Service> {
        let mut words = text.split(|it: char| !it.is_ascii_alphanumeric());
        words.find_map(|word| self.services.iter().find(|service| service.words.has(word)))
    }
}

impl CredentialUse {
    pub fn is_for(&self, words: &[String]) -> bool {
        words.iter().any(|word| self.words.iter().any(|start| word.starts_with(start)))
    }
}

#[derive(Deserialize)]
pub struct CredentialUse {
    pub place: String,
    pub words: Vec<String>,
    pub programs: Names,
}

#[derive(Deserialize)]
pub struct SettingsFile {
    pub file: String,
    pub text: String,
}

#[derive(Deserialize)]
pub struct Sql {
    pub parse_errors: Vec<String>,
    pub side_effects: Vec<String>,
    pub setting: Setting,
}

#[derive(Deserialize)]
pub struct Setting {
    pub plain: String,
    pub as_query: String,
    pub check: String,
}

#[derive(Deserialize)]
pub struct Names(Vec<String>);

impl Names {
    /// In any letter case, and with or without a version.
    pub fn has(&self, name: &str) -> bool {
        let name = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
        self.0.iter().any(|known| known.eq_ignore_ascii_case(name))
    }
}

/// Names in any letter case. A final `*` stands for any ending.
#[derive(Deserialize)]
pub struct Variables(Vec<String>);

impl Variables {
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|known| match known.strip_suffix('*') {
            Some(start) => name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start)),
            None => known.eq_ignore_ascii_case(name),
        })
    }
}
